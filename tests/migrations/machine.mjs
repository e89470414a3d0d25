// A made-up machine that is the same everywhere. What a release stores digests the project's real path and a remote's
// URL, so its bytes fit only at that path and port. Namespaces give each run its own /machine and its own loopback.
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

/** Their address is for documentation: it counts as public, and leads nowhere. */
const HOSTS = "127.0.0.1 localhost machine\n192.0.2.1 always.example.com other.example.com listed.example.com\n";

/** Starts a machine that holds `files`, with the soba-gate that is built in `checkout`. */
export async function startMachine(checkout, files) {
  const root = fs.mkdtempSync(join(tmpdir(), "soba-gate-machine-"));
  unpack(root, { ...files, hosts: { text: HOSTS } });
  const mirror = fs.readdirSync("/", { withFileTypes: true }).flatMap((entry) => {
    const path = `/${entry.name}`;
    return entry.isSymbolicLink() ? ["--symlink", fs.readlinkSync(path), path] : ["--dev-bind-try", path, path];
  });
  const child = spawn(
    "bwrap",
    [
      ...["--unshare-user", "--unshare-net", "--unshare-uts", "--hostname", "machine"],
      ...[...mirror, "--bind", root, "/machine", "--ro-bind", join(root, "hosts"), "/etc/hosts"],
      // An approval says whether Node is the system's or a toolchain's. Here it is always a toolchain's.
      ...["--ro-bind", dirname(dirname(process.execPath)), "/machine/node", "--chdir", "/machine/project"],
      // A host's entry names the soba-gate that protected it, so that too is always in one place.
      ...["--ro-bind", checkout, "/machine/soba-gate"],
      ...["/machine/node/bin/node", fileURLToPath(new URL("inside.mjs", import.meta.url))],
    ],
    { stdio: ["ignore", "inherit", "inherit", "ipc"], env: { PATH: "/usr/local/bin:/usr/bin:/bin" } },
  );
  const exited = once(child, "exit");
  const reply = (id) =>
    Promise.race([once(child, `reply ${id}`), exited.then(() => Promise.reject(new Error("The machine stopped.")))]);
  child.on("message", ({ id, ...outcome }) => child.emit(`reply ${id}`, outcome));
  await reply("ready");

  let requests = 0;
  async function node(args, input = "") {
    child.send({ id: ++requests, args, input });
    return (await reply(requests))[0];
  }
  return {
    root,
    node,
    async cli(line, input) {
      const args = typeof line === "string" ? line.split(" ") : line;
      const outcome = await node(["/machine/soba-gate/dist/cli/soba-gate.js", ...args], input);
      return args.includes("--json") ? { ...outcome, json: JSON.parse(outcome.stdout) } : outcome;
    },
    async stop() {
      child.disconnect();
      await exited;
      fs.rmSync(root, { recursive: true, force: true, maxRetries: 3 });
    },
  };
}

/** Files as JSON, which keeps modes and links, and which neither git nor a formatter will touch the inside of. */
export function pack(root, paths) {
  const entriesOf = (path) => {
    const stats = fs.lstatSync(join(root, path));
    const mode = (stats.mode & 0o777).toString(8);
    if (stats.isSymbolicLink()) return [[path, { link: fs.readlinkSync(join(root, path)) }]];
    if (stats.isDirectory())
      return [
        [`${path}/`, { mode }],
        ...fs.readdirSync(join(root, path)).flatMap((name) => entriesOf(join(path, name))),
      ];
    const bytes = fs.readFileSync(join(root, path));
    return [[path, bytes.includes(0) ? { mode, base64: bytes.toString("base64") } : { mode, text: bytes.toString() }]];
  };
  return Object.fromEntries(paths.flatMap(entriesOf));
}

export function unpack(root, files) {
  for (const [name, { link, text, base64, mode = "644" }] of Object.entries(files)) {
    const path = join(root, name);
    fs.mkdirSync(dirname(path), { recursive: true });
    if (link) fs.symlinkSync(link, path);
    else if (name.endsWith("/")) fs.mkdirSync(path, { mode });
    else fs.writeFileSync(path, text ?? Buffer.from(base64, "base64"), { mode });
  }
}
