// Installs what the demo, the tests and the benchmarks need, saying so first. It uses nothing but Node itself.
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, statSync } from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("..", import.meta.url));
export const isRoot = process.getuid?.() === 0;
const cache = join(root, ".cache");

const DEBIAN_PACKAGES = {
  bwrap: "bubblewrap",
  busybox: "busybox-static",
  "docker-registry": "docker-registry",
  skopeo: "skopeo",
  umoci: "umoci",
  chromium: "chromium",
  curl: "curl",
  "dbus-daemon": "dbus",
  dunst: "dunst",
  git: "git",
  "gnome-keyring-daemon": "gnome-keyring",
  mariadb: "mariadb-client-core",
  mariadbd: "mariadb-server-core",
  openssl: "openssl",
  pass: "pass",
  pg_ctlcluster: "postgresql",
  python3: "python3",
  "redis-server": "redis-server",
  rsyslogd: "rsyslog",
  tmux: "tmux",
  Xvfb: "xvfb",
  zstd: "zstd",
};

/** Ends this script with the command's own exit code if it fails. */
export function run(command, args, options = {}) {
  const { status, error } = spawnSync(command, args, { cwd: root, stdio: "inherit", ...options });
  if (error) console.error(`Cannot run ${command}: ${error.message}`);
  if (status !== 0) process.exit(status ?? 1);
}

export function needSystemPrograms(...names) {
  if (!install(names)) process.exit(1);
}

/** Without it, servers run under Landlock and its own tests are skipped. */
export function wantBubblewrap() {
  if (process.env.SOBA_GATE_BACKEND !== "landlock" && !install(["bwrap"]))
    console.error("Going on without bubblewrap.");
}

function install(names) {
  const missing = names.filter(
    (name) => !["/usr/bin", "/usr/sbin", "/bin", "/sbin"].some((each) => existsSync(join(each, name))),
  );
  if (missing.length === 0) return true;
  const packages = missing.map((name) => DEBIAN_PACKAGES[name]);
  console.error(`Installing with apt-get${isRoot ? "" : ", through sudo"}: ${packages.join(" ")}`);
  const asRoot = (...words) =>
    spawnSync(isRoot ? "env" : "sudo", ["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", ...words], {
      stdio: "inherit",
    }).status === 0;
  return asRoot("update") && asRoot("install", "-y", "--no-install-recommends", ...packages);
}

/** `.ci/run` builds once, and says so with this variable. */
export function needBuild() {
  if (process.env.TEST_IS_BUILT) return;
  const installed = statSync(join(root, "node_modules/.package-lock.json"), { throwIfNoEntry: false });
  if (!installed || installed.mtimeMs + 5_000 < statSync(join(root, "package-lock.json")).mtimeMs) {
    console.error("Installing npm packages: npm ci");
    run("npm", ["ci", "--ignore-scripts", "--include=dev"]);
  }
  run(process.execPath, ["scripts/build.mjs"]);
}

/** Installs npm packages under .cache, apart from the project's own, and gives their node_modules. */
export function needNpmTool(name, ...specs) {
  const prefix = join(cache, name);
  if (!existsSync(join(prefix, "node_modules/.package-lock.json"))) {
    console.error(`Installing into .cache/${name}: ${specs.join(" ")}`);
    mkdirSync(prefix, { recursive: true });
    run("npm", ["install", "--prefix", prefix, "--ignore-scripts", "--no-audit", "--no-fund", ...specs]);
  }
  return join(prefix, "node_modules");
}

export function needBun(name = "bun", version = "1.5.0") {
  const platform = `bun-linux-${process.arch === "arm64" ? "aarch64" : "x64"}`;
  return join(needNpmTool(name, `@oven/${platform}@${version}`), "@oven", platform, "bin/bun");
}

/** The version that SOBA pins. */
export function needSobaBun() {
  return needBun("bun-soba", "1.3.14");
}

export function needNode24() {
  if (conda()) return join(needCondaEnvironment("node24", "nodejs=24"), "bin/node");
  const name = `node-linux-${process.arch}`;
  return join(needNpmTool("node24", `${name}@24`), name, "bin/node");
}

export function needCondaEnvironment(name, ...specs) {
  const prefix = join(cache, name);
  if (existsSync(join(prefix, "conda-meta/history"))) return prefix;
  console.error(`Installing from conda-forge into .cache/${name}: ${specs.join(" ")}`);
  run(conda() ?? "micromamba", [
    "create",
    "-y",
    "-q",
    "-p",
    prefix,
    "--override-channels",
    "-c",
    "conda-forge",
    ...specs,
  ]);
  return prefix;
}

/** Tests run with a HOME of their own, so they are told the registry. */
export function registry() {
  return execFileSync("npm", ["config", "get", "registry"], { encoding: "utf8" }).trim();
}

function conda() {
  const directories = (process.env.PATH ?? "").split(delimiter);
  return ["micromamba", "mamba", "conda"].find((name) => directories.some((each) => existsSync(join(each, name))));
}
