// `npm test`. Arguments go to Vitest. With --unprivileged, it runs the security tests as an ordinary user.
import { chmodSync, copyFileSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { isRoot, needBuild, needBun, needSobaBun, needSystemPrograms, root, run } from "./prerequisites.mjs";

const VITEST = ["node_modules/vitest/vitest.mjs", "run", "--project", "main"];
const NOBODY = "65534";
const filters = process.argv.slice(2);

needSystemPrograms("bwrap", "curl", "dbus-daemon", "git", "gnome-keyring-daemon", "python3");
needBuild();
if (filters[0] !== "--unprivileged") {
  const env = { ...process.env, TEST_BUN: needBun(), TEST_SOBA_BUN: needSobaBun() };
  run(process.execPath, [...VITEST, ...filters], { env });
} else if (isRoot) runUnprivileged();
else run(process.execPath, [...VITEST, "tests/security"]);

function runUnprivileged() {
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
