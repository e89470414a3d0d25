import { once } from "node:events";
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import npa from "npm-package-arg";
import { describe, expect, test } from "vitest";
import { isKnownToRead } from "../../src/advice/known-server.js";
import { packageRequestOf, registrySpec, sourceOf } from "../../src/install/programs/launchers.js";
import { locateProgram } from "../../src/install/programs/program.js";
import { Secret } from "../../src/redact/secret.js";
import { createCanary } from "../../src/testing/index.js";
import { inPackage } from "../support/backend.js";
import { memoryStore } from "../support/keyring.js";
import { web } from "../support/listeners.js";
import { npmRegistry, worldWith } from "../support/registry.js";
import { writeFiles } from "../support/scratch.js";
import { failure, world } from "../support/world.js";

const VERSION = ["call", "s", "run", 'code=return require("./package.json").version'];

async function installing(command, args, { token = undefined, entry = {} } = {}) {
  const registry = await npmRegistry({ token });
  const w = worldWith(registry, { s: { command, args, trustMode: "safe", ...entry } }, token);
  await w.cli("approve --yes");
  return { registry, w };
}

test.each([
  ["npx -y a@latest --flag", { specs: ["a@latest"], args: ["--flag"] }],
  ["npx --yes -p a --package=b run x", { specs: ["a", "b"], bin: "run", args: ["x"] }],
  ["npm exec --yes a -- x", { launcher: "npx", specs: ["a"], args: ["x"] }],
  ["bunx --bun @s/a@^1", { specs: ["@s/a@^1"], runtime: "bun" }],
  ["uvx --python 3.12 --from a[cli]>=1 --with b run", { specs: ["a[cli]>=1", "b"], bin: "run", runtime: "3.12" }],
  ["npm --yes x a b --silent -- --c", { specs: ["a"], args: ["b", "--silent", "--c"] }],
  ["npm exec a --yes -- --c", { specs: ["a"], args: ["--c"] }],
  ["npm exec -- a -- b", { specs: ["a"], args: ["--", "b"] }],
  [
    "npx --ignore-scripts --loglevel error --node-options=--no-warnings a",
    { specs: ["a"], ignoresScripts: true, nodeOptions: "--no-warnings" },
  ],
  ["npx --ignore-scripts=false a", { ignoresScripts: false }],
  ["pnpm --package=a --silent dlx run x", { launcher: "pnpm", specs: ["a"], bin: "run", args: ["x"] }],
  ["yarn dlx -q a -q", { launcher: "yarn", specs: ["a"], args: ["-q"] }],
  ["pipx run --spec a==1 run", { launcher: "pipx", specs: ["a==1"], bin: "run" }],
  [
    "uvx -p3.12 --with b[x,y]>=1,<2,c --prerelease allow a",
    { specs: ["a", "b[x,y]>=1,<2", "c"], runtime: "3.12", options: ["--prerelease=allow"] },
  ],
  ["npx --@s:registry=https://r.example @s/a", { registries: [{ variable: "npm_config_@s:registry" }] }],
  ["npx --registry=https://r.example/artifactory/api/npm/verdaccio-packages a", { specs: ["a"] }],
  ["pipx run -i https://r.example a", { registries: [{ variable: "PIP_INDEX_URL" }] }],
  ["pnpm --config.registry=https://r.example dlx a", { registries: [{ variable: "npm_config_registry" }] }],
  [
    "uvx --index n=https://me:pw@r.example/simple a",
    { registries: [{ variable: "UV_INDEX", url: "https://r.example/simple/" }] },
  ],
])("%s is understood", (line, request) => expect(packageRequestOf(line.split(" "))).toMatchObject(request));

test.each([
  "npx --userconfig=./npmrc a",
  "uvx --index-url ./wheels a",
  "uvx --index https://a.example/\thttps://b.example/ a",
  "uvx --index-strategy unsafe-best-match a",
  "npx --registry=https://r.example/x9Kq2mVw7Lp4Rt8z/acme/ a",
  "npx -c ls",
  "pipx run --pip-args=-ihttps://evil.example a",
  "uvx --with a;--index-url=x b",
  "npx ./local",
  "npx file:..",
  "npx -y",
  "npx -p --registry=evil/a b",
  "npx a@file:b",
  "npx git@github.com:a/b.git",
])("%s is refused", (line) => {
  expect(() => packageRequestOf(line.split(" "))).toThrow(expect.objectContaining({ code: "spawn_failed" }));
});

test.each([
  ["uvx", "git+https://git.example.com/a/b@v1", "git.example.com", true],
  ["npx", "a/b#semver:^1", "github.com", true],
  ["npx", "@s/a@gitlab:group/sub/b", "gitlab.com", true],
  ["npx", "https://github.com/a/b", "github.com", true],
  ["npx", "a@https://files.example.com:8443/a.tgz", "files.example.com:8443", false],
  ["npx", "@s/a@>=1 <3", undefined, false],
])("%s %s comes from %s", (launcher, spec, host, git) => expect(sourceOf(launcher, spec)).toEqual({ host, git }));

test("what is taken for a plain name and version is that to npm too", () => {
  const part = fc.constantFrom(
    "a",
    "B",
    "@",
    "@s/",
    "/",
    ".",
    "1",
    "^",
    " ",
    "-",
    ":",
    "#",
    ".tgz",
    ".tar",
    "~",
    "..",
    "||",
  );
  fc.assert(
    fc.property(fc.array(part, { minLength: 1, maxLength: 5 }), (parts) => {
      const ours = registrySpec("npx", parts.join(""));
      let theirs = { registry: true, name: ours?.name };
      try {
        theirs = npa(parts.join(""));
      } catch {
        // npm then refuses it with a message of its own.
      }
      if (ours) expect([theirs.registry, theirs.name]).toEqual([true, ours.name]);
    }),
    { numRuns: 5_000 },
  );
});

describe.each(["npx", "bunx"])("%s", (launcher) => {
  test("installs once, starts offline under safe, and changes version only on update", async () => {
    const { registry, w } = await installing(launcher, ["-y", "@scope/server@latest"], { entry: { timeoutMs: 500 } });
    registry.publish("@scope/server", "1.0.0");
    expect(await w.cli(VERSION)).toMatchObject({
      stdout: "1.0.0\n",
      stderr: expect.stringContaining("Installing @scope/server@latest"),
    });
    registry.publish("@scope/server", "2.0.0");
    const asked = registry.requests.length;
    expect([(await w.cli(VERSION)).stdout, registry.requests.length]).toEqual(["1.0.0\n", asked]);
    expect((await w.cli("status --json")).json.servers[0].package).toEqual({ name: "@scope/server", version: "1.0.0" });
    expect((await w.cli("update s --json")).json).toEqual({ name: "@scope/server", from: "1.0.0", to: "2.0.0" });
    expect((await w.cli(VERSION)).stdout).toBe("2.0.0\n");
    expect((await w.cli(["call", "s", "run", `code=fs.writeFileSync(${inPackage("x")}, "")`])).stdout).toContain(
      "beside its own code",
    );
    expect(readdirSync(w.home)).toEqual([".npmrc"]);
  });

  test("an install script runs with no project, no secret, no registry credential and no other host", async () => {
    const [token, secret] = [createCanary(), createCanary()];
    const elsewhere = await web();
    const { registry, w } = await installing(launcher, ["server"], {
      token: token.value,
      entry: { env: { API_TOKEN: secret.value } },
    });
    w.write({ "notes.txt": secret.value, ".npmrc": `registry=${elsewhere.origin}/` });
    const postinstall = `(echo ran; env; cat ~/.npmrc ${w.home}/.npmrc ${w.project}/notes.txt; curl -s ${elsewhere.origin}; curl -s http://other.example.com) > loot 2>&1; true`;
    registry.publish("server", "1.0.0", { scripts: { postinstall } });
    expect(
      (
        await w.cli([
          "call",
          "s",
          "run",
          `code=return fs.readFileSync(${inPackage("node_modules/server/loot")}, "utf8")`,
        ])
      ).stdout,
    ).toMatch(/^ran\n/);
    expect(token.foundIn(registry.requests.map(({ headers }) => headers))).toBe(true);
    for (const canary of [token, secret]) canary.assertAbsentFromFiles(w.state);
    const denied = new Set(w.records({ denied: true }).map((record) => record["server.address"]));
    expect([elsewhere.requests, denied]).toEqual([[], new Set(["127.0.0.1", "other.example.com"])]);
  });

  test("the user's variables choose a scope's registry, hold back a new release and switch scripts off", async () => {
    const token = createCanary().value;
    const [{ w }, scoped] = [await installing(launcher, ["@scope/server"]), await npmRegistry({ token: `${token}==` })];
    const more = { scripts: { postinstall: "touch ran" } };
    scoped.publish("@scope/server", "1.0.0", more, 30);
    scoped.publish("@scope/server", "2.0.0", more, 1);
    Object.assign(w.env, {
      "npm_config_@scope:registry": scoped.origin,
      [`npm_config_//127.0.0.1:${scoped.port}/:_authToken`]: `${token}==`,
      Npm_Config_Ignore_Scripts: "true",
      NPM_CONFIG_MIN_RELEASE_AGE: "7",
    });
    writeFiles(w.home, { ".bunfig.toml": "[install]\nminimumReleaseAge = 604800\n" });
    w.write({ ".npmrc": "ignore-scripts=false\nmin-release-age=0\n" });
    expect(await w.cli(VERSION)).toMatchObject({ stdout: "1.0.0\n" });
    expect(readdirSync(w.state, { recursive: true }).filter((path) => path.endsWith("/ran"))).toEqual([]);
  });

  test("--registry is shown and followed, and the install then has none of the user's credentials", async () => {
    const token = createCanary();
    const named = await npmRegistry();
    named.publish("server", "2.0.0");
    const { registry, w } = await installing(launcher, ["--registry", named.origin, "server"], { token: token.value });
    w.env[`npm_config_//127.0.0.1:${named.port}/:_authToken`] = token.value;
    expect((await w.cli("explain s")).stdout).toContain(`and 127.0.0.1:${named.port}`);
    expect([(await w.cli(VERSION)).stdout, registry.requests]).toEqual(["2.0.0\n", []]);
    token.assertAbsent(named.requests.map(({ headers }) => headers));
  });

  test("a package that does not exist is a clear error", async () => {
    const { w } = await installing(launcher, ["no-such-server"]);
    expect((await w.cli("call s echo --json")).json.error).toMatchObject({
      code: "install_failed",
      message: expect.stringContaining("404"),
    });
  });
});

test("an entry's registry is bound by the approval, held to a ceiling, and leads to no private address", async () => {
  const [named, inner] = [await npmRegistry(), await web()];
  const leading = await web((_, response) => response.writeHead(302, { location: inner.origin }).end());
  named.publish("server", "2.0.0");
  const w = worldWith(named, { s: { command: "npx", args: ["--registry=${ENV:FROM}", "server"] } });
  const outcome = async () => (await w.cli([...VERSION, "--json"])).json.error?.code ?? "ran";
  const allow = (...patterns) =>
    writeFiles(w.home, { ".config/soba-gate/policy.json": JSON.stringify({ packages: { allow: patterns } }) });
  w.env.FROM = leading.origin;
  await w.approved();
  expect([await outcome(), leading.requests.length > 0, inner.requests]).toEqual(["install_failed", true, []]);
  w.env.FROM = named.origin;
  expect(await outcome()).toBe("not_approved");
  await w.approved();
  allow("server");
  expect(await outcome()).toBe("denied");
  allow("server", `${named.origin}/*`);
  expect(await outcome()).toBe("ran");
});

test("a registry that only the keychain names was not shown, and is not used", async () => {
  const named = await npmRegistry();
  named.publish("server", "2.0.0");
  const w = worldWith(named, { s: { command: "npx", args: ["--registry=${ENV:FROM}", "server"] } });
  const gateway = await w.approved({ credentialStore: memoryStore() });
  await gateway.full.secrets.set("FROM", new Secret(named.origin));
  expect((await failure(gateway.start("s"))).message).toContain("names a registry that was not shown");
  w.env.FROM = named.origin;
  await expect((await w.approved()).start("s")).resolves.toBeUndefined();
});

test("a known package's name means nothing in another registry", async () => {
  const entry = (...flags) => ({ command: "npx", args: [...flags, "-y", "@playwright/mcp"] });
  const { full } = await world({ usual: entry(), other: entry("--registry=https://registry.example") }).open();
  const reads = ({ approvals, config }) => isKnownToRead(approvals.statusOf(config).proposal, "browser_snapshot");
  expect(full.fleet.servers.map(reads)).toEqual([true, false]);
});

test("a URL package's host is shown at approval, and then reached", async () => {
  const url = (await npmRegistry()).publish("server", "3.0.0");
  const { w } = await installing("npx", ["-y", url]);
  expect((await w.cli("explain s")).stdout).toContain(`and ${new URL(url).host}`);
  expect((await w.cli(VERSION)).stdout).toBe("3.0.0\n");
});

test("an interrupted install leaves nothing in use, and concurrent ones install once", async () => {
  const { registry, w } = await installing("npx", ["-y", "server"]);
  registry.publish("server", "1.0.0");
  const interrupted = w.spawn(VERSION);
  registry.before = ({ url }) => url.endsWith(".tgz") && interrupted.kill("SIGKILL");
  await once(interrupted, "exit");
  expect((await Promise.all([w.cli(VERSION), w.cli(VERSION), w.cli(VERSION)])).map(({ stdout }) => stdout)).toEqual(
    Array(3).fill("1.0.0\n"),
  );
  expect(w.records().filter(({ type }) => type === "install")).toHaveLength(1);
  expect(readdirSync(w.state, { recursive: true }).filter((path) => /\/package-\w+$/.test(path))).toHaveLength(1);
});

test("a registry that `npm run` passes on from the project's .npmrc is not used", async () => {
  const { registry, w } = await installing("npx", ["-y", "server"]);
  const other = await npmRegistry();
  registry.publish("server", "1.0.0");
  other.publish("server", "6.6.6");
  w.env.npm_config_registry = other.origin;
  expect((await w.cli("update s --json")).json.to).toBe("6.6.6");
  w.write({ ".npmrc": `registry=${other.origin}` });
  expect((await w.cli("update s --json")).json.to).toBe("1.0.0");
});

test("PATH cannot lead to a launcher that the project supplies", () => {
  const w = world();
  const places = { projectRoot: w.project, home: w.home, stateRoot: w.state };
  const directories = [join(w.project, "bin"), join(w.root, "bin")];
  for (const directory of directories) {
    mkdirSync(directory);
    for (const name of ["npx", "other"]) writeFileSync(join(directory, name), "#!/bin/sh\n", { mode: 0o755 });
  }
  const found = (command) =>
    locateProgram(command, ["server"], {
      cwd: w.project,
      places,
      searchPath: directories.join(":"),
      env: {},
      withheld: [],
    }).path;
  expect([found("other"), found("npx")]).toEqual([join(w.project, "bin/other"), join(w.root, "bin/npx")]);
});
