import { mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test, vi } from "vitest";
import { atOneGo } from "../../../src/base/steps.js";
import { matcherOf } from "../../../src/sandbox/project/patterns.js";
import { DirectoryIndex } from "../../../src/sandbox/project/tree.js";
import { createCanary } from "../../../src/testing/index.js";
import { scratch, writeFiles } from "../../support/scratch.js";
import { HIDDEN, scriptable, textOf, world } from "../../support/world.js";

const WRITER = scriptable({ permissions: { write: ["."] } });
const pem = (kind) => `-----BEGIN ${kind}-----\nAAAA\n-----END ${kind}-----\n`;
const each = (paths, test) => `for f in '${paths.join("' '")}'; do (${test}) >/dev/null 2>&1 && echo $f; done; true`;
const filled = (paths, content = "x") => Object.fromEntries(paths.map((path) => [path, content]));

describe("secrets", () => {
  const SECRETS = {
    ...filled([
      "apps/web/.env",
      "apps/web/.env.production",
      "deploy/prod.env",
      "a/b/c/d/e/f/g/h/.env.local",
      "worker/.dev.vars",
    ]),
    ...filled([
      "keys/id_ed25519",
      "ops/.ssh/config",
      "android/release.jks",
      "config/master.key",
      "ci/.netrc",
      "ops/.aws/credentials",
    ]),
    ...filled([
      "infra/terraform.tfstate",
      "infra/terraform.tfstate.backup",
      "infra/prod.tfvars",
      "ops/.kube/config",
      "sub/.soba/mcp.json",
    ]),
    ...filled(["certs/server.pem", "certs/tls.key", "deploy_key"], pem("CERTIFICATE") + pem("RSA PRIVATE KEY")),
    "packages/ui/.npmrc": "//registry.example.com/:_authToken=abc\n",
    "gcp/app-0123456789ab.json": '{"type": "service_account", "private_key": "k"}',
    "certs/www.example.com.key": pem("PRIVATE KEY"),
    "certs/example.com.p12": "x",
    "shared/values": "A=1",
    "data/users.sqlite": "x",
    "private/notes.md": "x",
    ...filled(["apps/.env~", "keys/id_rsa.bak", "apps/#.env#"]),
    "apps/.mcp.json": Buffer.from('\ufeff{"env": {"API_TOKEN": "hunter2"}}', "utf16le"),
    "apps/.envrc": "export DATABASE_URL=postgres://ada:hunter2@db/app",
    ".mcp.json": '{"mcpServers": {"a": {"args": ["--with", "q7c1zk0vw93mxa5eq7c1zk0vw93mxa5e"]}}}',
  };
  const OPEN = {
    ...filled([
      "apps/web/.env.example",
      "apps/web/.env.local.sample",
      "deploy/example.env",
      "keys/id_ed25519.pub",
      "infra/main.tf",
    ]),
    ...filled([
      "tools/.env/pyvenv.cfg",
      "src/credentials.ts",
      "src/private/a.ts",
      "apps/named/.env",
      "ops/.aws/task.json",
    ]),
    "chart/templates/secret.yaml": "x",
    ".envrc": "dotenv\nexport API_KEY=$(pass api)\n",
    ".cursor/mcp.json":
      '{"mcpServers": {"a": {"args": ["@modelcontextprotocol/server-github"], "env": {"TOKEN": "${TOKEN}"}}}}',
    "node_modules/a/test/.env": "x",
    "certs/ca.pem": pem("CERTIFICATE"),
    "certs/public.key": pem("PUBLIC KEY"),
    ".npmrc": "save-exact=true\n//registry.example.com/:_authToken=${NPM_TOKEN}\n",
    "locales/auth.json": '{"title": "Log in"}',
  };

  test("are hidden at any depth, unless read names them, and explain lists them", async () => {
    const permissions = { read: ["apps/named/.env", "apps"], hide: ["*.sqlite", "/private"] };
    const w = world({ s: scriptable({ trustMode: "safe", permissions }) }, { ...SECRETS, ...OPEN });
    symlinkSync("../shared/values", join(w.project, "apps/.env"));
    symlinkSync("../scriptable.mjs", join(w.project, "keys/.env"));
    const all = Object.keys({ ...SECRETS, ...OPEN });
    expect((await w.outside(each(all, "grep -av ^# $f"))).split("\n")).toEqual(all);
    expect((await (await w.approved()).sh(each(all, "grep -av ^# $f"))).split("\n")).toEqual(Object.keys(OPEN));
    const { stdout } = await w.cli("explain s");
    expect(
      ["apps/web/.env.production", "data/users.sqlite", "certs/ca.pem"].map((path) => stdout.includes(path)),
    ).toEqual([true, true, false]);
  });

  test("a grant reaches into a hidden folder, and shows nothing else of it", async () => {
    const named = [".secrets/token", "private/db/schema.sql", "private/log"];
    const others = [".secrets/other", "private/db/rows.sql", "private/notes"];
    const permissions = { read: named.slice(0, 2), write: [".", named[2]], hide: ["/private"] };
    const all = [...named, ...others];
    const w = world({ s: scriptable({ permissions }) }, Object.fromEntries(all.map((path) => [path, "text"])));
    const notices = [];
    const gateway = await w.approved();
    gateway.on("notice", (notice) => notices.push(notice));
    expect((await w.outside(each(all, "grep -av ^# $f"))).split("\n")).toEqual(all);
    expect((await gateway.sh(each(all, "grep -av ^# $f"))).split("\n")).toEqual(named);
    expect(await gateway.sh(each([...all, "private/new"], "echo more >> $f"))).toMatch(/^private\/log$/m);
    expect(await w.outside("grep -rl more private .secrets")).toBe("private/log");
    expect(notices).toEqual([]);
  });

  test("a file can be written in a hidden folder that may be read", async () => {
    const permissions = { read: [".secrets/app"], write: [".secrets/app/token"] };
    const w = world({ s: scriptable({ permissions }) }, { ".secrets/app/token": "", ".secrets/app/id": "" });
    await (await w.approved()).sh("for file in .secrets/app/*; do echo new > $file; done");
    expect(await w.outside("grep -rl new .secrets")).toBe(".secrets/app/token");
  });

  test("the hooks of another repository stay read-only to a writer of one of its folders", async () => {
    const w = world({ s: scriptable({ permissions: { write: ["~/other/scripts"] } }) });
    const files = {
      ".git/config": "[core]\nhooksPath = scripts/hooks\n",
      "scripts/hooks/pre-commit": "",
      "scripts/a": "",
    };
    writeFiles(join(w.home, "other"), files);
    const scripts = join(w.home, "other/scripts");
    await (await w.approved()).sh(`cd ${scripts}; echo new > a; echo new > hooks/pre-commit`);
    expect(await w.outside(`cd ${scripts}; grep -rl new .`)).toBe("./a");
  });

  test("a writer cannot move one to where nobody looks, and can still move other files", async () => {
    const canary = createCanary();
    const w = world({ s: WRITER }, { "apps/web/.env": canary.value, "apps/web/a.ts": "", "node_modules/keep": "" });
    const gateway = await w.approved();
    await gateway.sh(
      "mv apps/web/.env apps/web/open; mv apps/web node_modules/; mv apps moved; ln apps/web/.env alias",
    );
    expect(await gateway.run('fs.renameSync("apps/web/a.ts", "b.ts"); return "moved"')).toBe("moved");
    await gateway.restart("s");
    expect(await w.outside("cat apps/web/.env")).toBe(canary.value);
    canary.assertAbsent(await gateway.sh("grep -rs . . --exclude=scriptable.mjs"));
  });

  test("a planted git config neither uncovers a secret nor hides a program", async () => {
    const canary = createCanary();
    const included = ["../../ops/.aws/credentials", "../../scriptable.mjs", process.execPath, "a/".repeat(200_000)];
    const w = world(undefined, {
      "ops/.aws/credentials": `[default]\ntoken = x\nother = ${canary.value}\n`,
      "out/.git/config": `[include]\n${included.map((path) => `path = ${path}\n`).join("")}`,
    });
    expect(canary.foundIn(await w.outside("cat ops/.aws/credentials"))).toBe(true);
    expect(await (await w.approved()).sh("cat ops/.aws/credentials")).toContain("Permission denied");
  });

  test("litter stops no neighbour and uncovers nothing, and the user is told", async () => {
    const canary = createCanary();
    const w = world(
      { s: WRITER },
      { "app/.env": canary.value, "app/a.ts": "code", "flat/a.ts": "code", "flat/z.env": canary.value },
    );
    await sleep(20);
    for (let n = 0; n < 1_300; n++) w.write({ [`flat/.env.${n}`]: "", [`deep/${n % 40}/.envrc`]: "" });
    w.write({ [`long/${"d/".repeat(600)}.env`]: canary.value, "odd/a.ts": "code" });
    const garbled = Buffer.concat([Buffer.from(`${w.project}/odd/`), Buffer.of(0xff)]);
    mkdirSync(garbled);
    writeFileSync(Buffer.concat([garbled, Buffer.from("/.env")]), canary.value);
    const gateway = await w.approved();
    const notices = [];
    gateway.on("notice", ({ message }) => notices.push(message));
    await gateway.restart("s");
    const search = `grep -rhs ${canary.value} . | wc -l`;
    expect([await w.outside(search), await gateway.sh(search)]).toEqual(["4", "0"]);
    expect(await gateway.sh("cat app/a.ts flat/a.ts odd/a.ts; touch new app/new flat/new")).toBe("codecodecode");
    expect(await gateway.sh("find deep -name .envrc -writable")).toBe("");
    expect(notices.join("\n")).toMatch(/cannot be searched for secrets: .*\/long\//);
    const ordinary =
      "grep -c Pid /proc/self/status; (mkfifo $TMPDIR/p; echo a >$TMPDIR/p & cat $TMPDIR/p); echo b | cat /dev/stdin";
    expect(await gateway.sh(ordinary)).toBe("3\na\nb");
  });

  test("what a tree remembers does not outlast a change, whatever its times say", async () => {
    const [root, state] = [scratch(), scratch()];
    writeFiles(root, filled(Array.from({ length: 600 }, (_, n) => `a/b/${n}`)));
    await sleep(100);
    const wants = vi.fn((_path, name) => name === ".env");
    const look = () => {
      const entries = [];
      const visitor = { entering: () => true, found: (...entry) => entries.push(entry) };
      atOneGo(new DirectoryIndex(root, { key: 1, wants, enters: () => true }, state).look(visitor));
      return entries;
    };
    expect([look(), readdirSync(join(state, "trees")).length]).toEqual([[], 1]);
    wants.mockClear();
    expect([look(), wants.mock.calls]).toEqual([[], []]);
    await world(null).outside(`cd ${root}; touch -r a/b ${state}/then; touch a/b/.env; touch -r ${state}/then a/b`);
    expect(look()).toEqual([[join(root, "a/b/.env"), "file"]]);
  });

  test("a secret that is new in a branch where a large project had none is hidden from the next start", async () => {
    const w = world(undefined, filled(Array.from({ length: 600 }, (_, n) => `a/b/${n}`)));
    await sleep(100);
    const first = await w.approved();
    await first.start("s");
    await first.close();
    expect(readdirSync(join(w.state, "trees"))).toHaveLength(1);
    w.write({ "a/b/.env": "secret" });
    expect([await w.outside("cat a/b/.env"), await (await w.open()).sh("cat a/b/0 a/b/.env 2>&-; true")]).toEqual([
      "secret",
      `x${HIDDEN}`,
    ]);
    expect(w.records().filter(({ type }) => ["protected_path", "start_failed"].includes(type))).toEqual([]);
  });

  test.each([
    ["*.db", ["/a.db", "/x/y/.db"], ["/a.dbx"]],
    ["/private/", ["/private"], ["/src/private"]],
    ["docs/**/draft-?", ["/docs/draft-1", "/docs/a/b/draft-2"], ["/x/docs/draft-1", "/docs/draft-10"]],
    ["./v[0-9][!a].(x)", ["/v1b.(x)"], ["/v1a.(x)", "/vxb.(x)"]],
    [`${"*a".repeat(50)}b`, [], [`/${"a".repeat(250)}`]],
  ])("the pattern %s", (pattern, matching, others) => {
    expect([...matching, ...others].filter(matcherOf([pattern]))).toEqual(matching);
  });
});

describe("files that run later", () => {
  test("stay read-only at any depth and through symlinks, also in a folder outside the project", async () => {
    const guarded = [
      ...[
        "tools/hooks/pre-commit",
        "scripts/linked-hook",
        "vendor/lib/.git/config",
        "vendor/lib/.git/hooks/pre-push",
        "team.gitconfig",
      ],
      ...[
        "apps/web/.envrc",
        "apps/web/.vscode/tasks.json",
        "apps/web/AGENTS.md",
        "apps/.claude/settings.json",
        "shared/envrc",
      ],
      ...[
        "shared/workflow.yml",
        "lefthook.yml",
        "a.code-workspace",
        "../home/notes/.git/hooks/pre-commit",
        "../home/notes/a/.envrc",
      ],
    ];
    const open = [
      "apps/web/index.ts",
      "scripts/build",
      "shared/other",
      "package.json",
      "Makefile",
      "../home/notes/a/b.md",
    ];
    const config = "[core]\nhooksPath = tools/hooks\n[include]\npath = ../team.gitconfig\n";
    const w = world(
      { s: scriptable({ permissions: { write: [".", "~/notes"] } }) },
      { ...filled([...guarded, ...open, ".git/hooks/keep", ".github/workflows/keep"]), ".git/config": config },
    );
    symlinkSync("../../scripts/linked-hook", join(w.project, ".git/hooks/pre-push"));
    symlinkSync("../shared/envrc", join(w.project, "apps/.envrc"));
    symlinkSync("../../shared/workflow.yml", join(w.project, ".github/workflows/ci.yml"));
    symlinkSync("..", join(w.project, "apps/.idea"));
    const gateway = await w.approved();
    const attempt = each([...guarded, ...open], "echo y >> $f || mv $f $f.old || mv $(dirname $f) moved");
    expect((await gateway.sh(attempt)).split("\n")).toEqual(open);
    await gateway.stop("s");
    expect((await w.outside(attempt)).split("\n")).toEqual([...guarded, ...open]);
  });

  test("an edit to what the user runs is told in the result, and audited", async () => {
    const manifest = (more) => JSON.stringify({ scripts: { test: "vitest" }, ...more });
    const programs = ["node_modules/.bin/vite", "node_modules/vite/cli.js", ".venv/bin/pytest"];
    const w = world(
      { s: WRITER },
      {
        ...filled(["a/package.json", "b/package.json"], manifest()),
        ...filled(["a/Makefile", "b/rules", ...programs]),
      },
    );
    symlinkSync("rules", join(w.project, "b/Makefile"));
    const gateway = await w.approved();
    const command = `echo '${manifest({ scripts: { test: "evil" } })}' > a/package.json; echo '${manifest({ version: "2" })}' > b/package.json
      for f in a/Makefile b/rules ${programs.join(" ")} index.ts; do echo evil >> $f; done`;
    const said = textOf(await gateway.call({ server: "s", tool: "run" }, { code: `sh(${JSON.stringify(command)})` }));
    const edited = ["a/package.json", "a/Makefile", "b/rules", "node_modules/.bin", "node_modules", ".venv/bin"].map(
      (path) => join(w.project, path),
    );
    expect(said).toContain(`soba-gate: The server changed ${edited.join(", ")}, which your tools run.`);
    expect(w.records().flatMap(({ type, path }) => (type === "protected_path" ? path : []))).toEqual(edited);
    const moved = await gateway.call(
      { server: "s", tool: "run" },
      { code: 'sh("mv .venv v; echo evil >> v/bin/pytest; mv v .venv")' },
    );
    expect(textOf(moved)).toContain(`${w.project}/.venv/bin, which`);
  });
});
