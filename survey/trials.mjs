// A row, tried directly and then as a new user of soba-gate would.
import { execFile } from "node:child_process";
import { readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { root } from "../scripts/prerequisites.mjs";
import { moveIn, PROJECT, pathOf, variables } from "./user.mjs";
import { failureOf } from "./work.mjs";

/** The gate runs on the Node that started the survey. The servers get Node 24, which many of them need. */
const NODE = process.env.GATE_NODE;
const CLI = join(root, "dist/cli/soba-gate.js");
const STATE = "/mnt/cache/state";

/** A whole command. One with a <placeholder> in it cannot be followed. */
const ADVICE = /soba-gate (allow [\w.-]+(?: --[a-z-]+(?: '[^'\n]*'| [\w./~*[][^\s`]*)?)+)(?=$|`| {2})/gm;

/** Gives why the control failed, or undefined. */
export function direct(row, log) {
  moveIn(row);
  const { command, args, env } = entryOf(row);
  // Processes of its own, so that no daemon that it leaves behind does the next trial's work.
  const apart = ["--map-current-user", "--pid", "--mount-proc", "--kill-child", command, ...args];
  return failureOf(row, { command: "unshare", args: apart, env: { ...variables, ...row.exported, ...env } }, log);
}

/** Gives the `allow` that was followed, if any, why the work still failed, if it did, and what was said of that. */
export async function gated(row, backend, log) {
  moveIn(row);
  forgetAllButPackages(STATE);
  let heard = "";
  const listen = (text) => {
    heard += `${text}\n`;
    log(text);
  };
  const env = { ...variablesFor(backend), ...row.exported };
  const gate = (...args) => {
    log(`$ soba-gate ${args.join(" ")}`);
    return cli(args, env).then(listen);
  };
  const work = () => failureOf(row, { command: NODE, args: [CLI, "serve", row.name, "--bare-names"], env }, listen);

  const pasted = pathOf("~/mcp.json");
  writeFileSync(pasted, JSON.stringify({ mcpServers: { [row.name]: entryOf(row) } }));
  await gate("import", pasted, "--yes");
  await gate("approve", row.name, "--yes");
  const failure = await work();
  const [, allow] = [...heard.matchAll(ADVICE)].at(-1) ?? [];
  if (!failure || !allow) return { failure, heard };

  await gate(...allow.match(/'[^']*'|\S+/g).map((word) => word.replaceAll("'", "")), "--yes");
  heard = "";
  return { allow, failure: await work(), heard };
}

function entryOf({ npm, args = [], command = "npx", env = {} }) {
  return { command, args: npm ? ["-y", npm, ...args] : args, env };
}

function variablesFor(backend) {
  const { DBUS_SESSION_BUS_ADDRESS } = process.env;
  return { ...variables, DBUS_SESSION_BUS_ADDRESS, SOBA_GATE_HOME: STATE, SOBA_GATE_BACKEND: backend };
}

/** Not synchronous, because this process also carries the installs and answers the APIs. */
function cli(args, env) {
  return new Promise((resolve) => {
    execFile(NODE, [CLI, ...args], { cwd: PROJECT, env }, (_error, stdout, stderr) =>
      resolve(stdout + stderr),
    ).stdin.end();
  });
}

/** Installs are slow, so they are kept. Approvals, pins, private HOMEs and past refusals are not. */
function forgetAllButPackages(directory) {
  for (const entry of readdirSync(directory, { withFileTypes: true })) {
    if (entry.name.startsWith("package")) continue;
    const path = join(directory, entry.name);
    if (entry.isDirectory() && !entry.name.startsWith("home")) forgetAllButPackages(path);
    else rmSync(path, { recursive: true });
  }
}
