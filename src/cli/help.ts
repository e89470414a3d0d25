/** What `--help` adds to the lists of commands and flags: examples, and where the manual is. */
import { fileURLToPath } from "node:url";
import { styleText } from "node:util";
import type { Command } from "commander";

const EXAMPLES: Readonly<Record<string, readonly string[]>> = {
  "soba-gate": ["protect", "status", "allow files --write reports", "audit --since 1h"],
  protect: ["protect --dry-run", "protect --host cursor"],
  unprotect: ["unprotect", "unprotect --all --yes"],
  add: [
    "add files -- npx -y @modelcontextprotocol/server-filesystem .",
    "add tracker --env API_TOKEN -- node tracker.js",
    "add docs --url https://mcp.example.com/mcp --oauth",
  ],
  import: ["import .cursor/mcp.json --dry-run"],
  remove: ["remove files"],
  approve: ["approve", "approve files --yes"],
  allow: [
    "allow files --write reports",
    "allow tracker --network api.example.com",
    "allow files --remove --write reports",
    "allow tracker --suggested",
  ],
  label: ["label tracker", "label tracker --reads ask_question"],
  revoke: ["revoke files"],
  auth: ["auth login docs", "auth status"],
  secret: ["secret set API_TOKEN", "secret list"],
  status: ["status", "status --check"],
  explain: ["explain files"],
  watch: ["watch"],
  logs: ["logs files --follow"],
  restart: ["restart files"],
  undo: ["undo files --dry-run", "undo files --call 43e28c3e"],
  audit: ["audit --denied --since today", "audit --summary", "audit verify"],
  completion: ["completion bash > ~/.soba-gate.bash"],
  serve: ["serve", "serve files --bare-names"],
  tools: ["tools", "tools files --full"],
  call: ["call files list_directory path=.", `call files read_text_file --args '{"path": "a.txt"}'`],
  resources: ["resources docs"],
  read: ["read docs docs://guide"],
  prompts: ["prompts docs"],
  prompt: ["prompt docs summarise topic=billing"],
  shell: ["shell"],
  update: ["update --check", "update --all"],
  lock: ["lock", "lock --check"],
  gc: ["gc --dry-run"],
  doctor: ["doctor"],
  redact: ["redact < server.log"],
};

const bold = (text: string): string => styleText("bold", text);

/** Commander takes the styles out again where the output is no terminal, or `NO_COLOR` is set. */
export function addHelp(program: Command): void {
  for (const command of [program, ...program.commands]) {
    const examples = (EXAMPLES[command.name()] ?? []).map((line) => `  $ soba-gate ${line}`);
    command.configureHelp({ styleTitle: bold, subcommandTerm: (each) => each.name(), minWidthToWrap: 30 });
    command.addHelpText("after", () => `\n${bold("Examples:")}\n${examples.join("\n")}`);
  }
  const manual = (): string => fileURLToPath(new URL("../docs", import.meta.url));
  program.addHelpText(
    "after",
    () =>
      `\nFor a command's flags, run soba-gate <command> --help.\nThe manual starts at tutorial.md, in:\n  ${manual()}`,
  );
}
