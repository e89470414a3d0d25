// `npm test`. Arguments go to Vitest. With none, and as root, the security tests then run again as an ordinary user.
import { chmodSync, copyFileSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { isRoot, needBuild, needBun, needSystemPrograms, root, run } from "./prerequisites.mjs";

const VITEST = ["node_modules/vitest/vitest.mjs", "run", "--project", "main"];
const NOBODY = "65534";
const filters = process.argv.slice(2);

needSystemPrograms("bwrap", "curl", "dbus-daemon", "git", "gnome-keyring-daemon", "ip", "python3");
needBuild();
run(process.execPath, [...VITEST, ...filters], { env: { ...process.env, TEST_BUN: needBun() } });
if (filters.length === 0 && isRoot) runUnprivileged();

function runUnprivileged() {
  console.error("Running tests/security again, as an unprivileged user.");
  // Root's checkout, and root's Node, may be where nobody else can read them.
  const copy = mkdtempSync(join(tmpdir(), "soba-gate-unprivileged-"));
  process.on("exit", () => rmSync(copy, { recursive: true, force: true }));
  run("cp", [
    "-r",
    ...["node_modules", "dist", "src", "tests", "package.json", "vitest.config.ts"].map((name) => join(root, name)),
    copy,
  ]);
  const node = process.execPath.startsWith("/usr/") ? process.execPath : join(copy, "node");
  if (node !== process.execPath) copyFileSync(process.execPath, node);
  chmodSync(copy, 0o755);
  run("chown", ["-R", `${NOBODY}:${NOBODY}`, copy]);
  const env = { PATH: `${copy}:/usr/local/bin:/usr/bin:/bin`, HOME: copy };
  run("setpriv", ["--reuid", NOBODY, "--regid", NOBODY, "--clear-groups", node, ...VITEST, "tests/security"], {
    cwd: copy,
    env,
  });
}
