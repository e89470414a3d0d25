// `npm run test:package [git]`: installs the packed package outside the checkout, and uses it as a stranger would.
import { deepEqual, equal, match } from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { needBuild, needBun, needNode24, needSobaBun, needSystemPrograms, root } from "./prerequisites.mjs";

needSystemPrograms("bwrap", "git");
needBuild();
const project = mkdtempSync(join(tmpdir(), "soba-gate-package-"));
process.on("exit", () => rmSync(project, { recursive: true, force: true }));
const inProject = (command, args, options = {}) =>
  execFileSync(command, args, { cwd: project, encoding: "utf8", stdio: ["ignore", "pipe", "inherit"], ...options });

writeFileSync(join(project, "package.json"), '{ "private": true, "type": "module" }');
inProject("npm", [
  "install",
  "--no-audit",
  "--no-fund",
  process.argv[2] === "git" ? `git+file://${root}` : pack(),
  "@types/node@20",
]);
for (const file of ["tests/fixtures/consumer.ts", "tests/fixtures/scriptable.mjs"])
  copyFileSync(join(root, file), join(project, file.split("/").at(-1)));
inProject(process.execPath, [
  join(root, "node_modules/typescript/bin/tsc"),
  "--strict",
  "--module",
  "nodenext",
  "--target",
  "es2022",
  "--types",
  "node",
  "consumer.ts",
]);

const home = mkdtempSync(join(tmpdir(), "soba-gate-package-home-"));
process.on("exit", () => rmSync(home, { recursive: true, force: true }));
const envFor = (node) => ({
  env: {
    PATH: `${dirname(node)}:/usr/bin:/bin`,
    HOME: home,
    TOKEN: "made-up-token-0123456789",
    // Nothing listens there, so the keychain's library loads and fails by itself.
    DBUS_SESSION_BUS_ADDRESS: `unix:path=${home}/bus`,
  },
});
const cli = (node, line) =>
  inProject("node_modules/.bin/soba-gate", line.split(" "), { ...envFor(node), stdio: "pipe" });
cli(process.execPath, `add s --env TOKEN -- ${process.execPath} scriptable.mjs`);
cli(process.execPath, "approve s --yes");

for (const node of [process.execPath, needNode24()]) {
  equal(cli(node, "call s echo a=1"), '{"a":1}\n');
  match(cli(node, "doctor"), /sandbox: ok.*The OS keychain is unavailable: .*DBus/s);
}
for (const runtime of [process.execPath, needNode24(), needBun(), needSobaBun()]) {
  equal(inProject(runtime, ["consumer.js"], envFor(process.execPath)), "all four work\n");
  console.log(`${runtime.split("/").at(-1)} ${inProject(runtime, ["--version"]).trim()}: ok`);
}

function pack() {
  const output = execFileSync("npm", ["pack", "--json", "--ignore-scripts", "--pack-destination", project], {
    cwd: root,
    encoding: "utf8",
  });
  const [{ filename, files }] = Object.values(JSON.parse(output));
  const expected =
    /^(LICENSE|README\.md|CHANGELOG\.md|SECURITY\.md|package\.json|docs\/.*|dist\/.*\.([cm]?js|d\.ts|json|txt))$/;
  deepEqual(
    files.map(({ path }) => path).filter((path) => !expected.test(path) || /\.test\./.test(path)),
    [],
  );
  return join(project, filename);
}
