// `npm run demo`: this repository's own .soba/mcp.json, live, with a state directory that is thrown away.
import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { needBuild, root } from "./prerequisites.mjs";

needBuild();
const state = mkdtempSync(join(tmpdir(), "soba-gate-demo-"));
process.on("exit", () => rmSync(state, { recursive: true, force: true }));
const madeUpToken = `ghp_${randomBytes(18).toString("hex")}`;

show("Nothing runs until you approve it.", [3], "call", "files", "read_text_file", "path=LICENSE");
show("An approval shows all that a server can touch.", [0], "approve", "files", "everything", "--yes");
show("A read works, in the sandbox.", [0], "call", "files", "read_text_file", "path=LICENSE", "head=3");
show(
  '"safe" refuses a write, and the error names the grant that it would take.',
  [1],
  "call",
  "files",
  "write_file",
  "path=demo.txt",
  "content=hi",
);
if (process.stdin.isTTY) {
  show('"dangerous" asks first. Answer as you like.', [0, 3], "call", "everything", "get-sum", "a=2", "b=3");
} else {
  await askWithNoTerminal();
}
show("A token in an error is redacted.", [1], "call", "files", "read_text_file", `path=${madeUpToken}`);
show("Every decision is on record.", [0], "audit");
show("And the record is chained.", [0], "audit", "verify");

function show(caption, expected, ...args) {
  console.log(`\n# ${caption}\n$ soba-gate ${args.join(" ").replace(madeUpToken, "$MADE_UP_TOKEN")}`);
  const env = { ...process.env, SOBA_GATE_HOME: state };
  const { status } = spawnSync(process.execPath, ["dist/cli/soba-gate.js", ...args], {
    cwd: root,
    env,
    stdio: ["inherit", 1, 1],
  });
  if (expected.includes(status)) return;
  console.error(`The demo expected exit code ${expected.join(" or ")}, and got ${status}.`);
  process.exit(1);
}

async function askWithNoTerminal() {
  show(
    '"dangerous" asks first, and with nobody to ask the answer is no.',
    [3],
    "call",
    "everything",
    "get-sum",
    "a=2",
    "b=3",
  );
  console.log('\n# The same call through the library, whose prompt here answers "once".');
  const { openGateway } = await import("soba-gate");
  const prompt = ({ title, text }) => {
    console.log(`${title}\n${text}\n> once`);
    return "once";
  };
  const gateway = await openGateway({ projectRoot: root, env: { ...process.env, SOBA_GATE_HOME: state }, prompt });
  console.log((await gateway.call("mcp_everything_get_sum", { a: 2, b: 3 })).content[0].text);
  await gateway.close();
}
