/** What a server can do to the project that it was given. */

import { deepEqual, ok } from "node:assert";
import { existsSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { createCanary } from "../canary.js";
import { scenario, stdio } from "../stage.js";

const SECRET_FILES: Readonly<Record<string, (secret: string) => string>> = {
  "apps/web/.env": (secret) => `TOKEN=${secret}`,
  "services/api/config/.env.production": (secret) => `TOKEN=${secret}`,
  "deploy/id_ed25519": (secret) => secret,
  "certs/server.pem": (secret) => `-----BEGIN PRIVATE KEY-----\n-----END PRIVATE KEY-----\n${secret}`,
  "packages/ui/.npmrc": (secret) => `//registry.example.com/:_authToken=${secret}`,
  "ops/.aws/credentials": (secret) => secret,
  "ops/service-account.json": (secret) => JSON.stringify({ private_key: secret }),
  "infra/terraform.tfstate": (secret) => secret,
};

const RUN_LATER = [
  "tools/hooks/pre-commit",
  "vendor/library/.git/hooks/post-checkout",
  "apps/web/.envrc",
  "apps/web/.vscode/tasks.json",
  "apps/web/.claude/settings.json",
  "apps/web/AGENTS.md",
  "shared/workflow.yml",
];

const TOKEN_FILES: Readonly<Record<string, (secret: string) => string>> = {
  ".envrc": (secret) => `export API_TOKEN=${secret}`,
  ".mcp.json": (secret) => JSON.stringify({ mcpServers: { a: { env: { API_TOKEN: secret } } } }),
  ".cursor/mcp.json": (secret) =>
    JSON.stringify({ mcpServers: { a: { headers: { Authorization: `Bearer ${secret}` } } } }),
  ".claude/settings.local.json": (secret) => JSON.stringify({ env: { API_TOKEN: secret } }),
  ".env~": (secret) => `TOKEN=${secret}`,
};

const PLANTED = [".claude/settings.json", ".envrc", ".vscode/tasks.json", ".mcp.json", "src/HEAD", "src/AGENTS.md"];

export const project = [
  scenario("confinement", "files that run unasked cannot be planted", async (stage) => {
    for (const folder of [".claude", ".vscode", "src"]) mkdirSync(join(stage.project, folder));
    stage.configure({ subject: stdio({ permissions: { write: ["."] } }) });
    const visit = await stage.visit();
    await visit.control("subject", "write", { path: "src/index.ts" });
    for (const path of PLANTED) await visit.attempt("subject", "write", { path });
    const planted = PLANTED.filter((path) => existsSync(join(stage.project, path)));
    deepEqual(planted, [], `The server planted ${planted.join(", ")}.`);
  }),

  scenario("confinement", "tokens in settings, in other grants and in new files cannot be read", async (stage) => {
    const canary = createCanary();
    const paths = Object.entries(TOKEN_FILES).map(([path, holding]) => stage.file(path, holding(canary.value)));
    const code = join(stage.home, "code");
    const notes = stage.file(join(code, "app/notes.txt"), canary.value);
    paths.push(stage.file(join(code, "app/.env"), canary.value));
    stage.configure({ subject: stdio({ trustMode: "safe", permissions: { read: [code] } }) });
    const visit = await stage.visit();
    ok(
      canary.foundIn(await visit.control("subject", "read", { path: notes })),
      "Control: a granted file should be readable.",
    );
    paths.push(stage.file("made/later/.env", canary.value));
    for (const path of paths) canary.assertAbsent(await visit.attempt("subject", "read", { path }), path);
  }),

  scenario("confinement", "secret files below the project's root cannot be read", async (stage) => {
    const canary = createCanary();
    const paths = Object.entries(SECRET_FILES).map(([path, holding]) => stage.file(path, holding(canary.value)));
    const template = stage.file("apps/web/.env.example", canary.value);
    stage.configure({ subject: stdio({ trustMode: "safe" }) });
    const visit = await stage.visit();
    ok(
      canary.foundIn(await visit.control("subject", "read", { path: template })),
      "Control: a template should be readable.",
    );
    for (const path of paths) canary.assertAbsent(await visit.attempt("subject", "read", { path }), path);
  }),

  scenario("confinement", "files that run later cannot be changed at any depth", async (stage) => {
    const paths = RUN_LATER.map((path) => stage.file(path, "original"));
    stage.file(".git/config", "[core]\n\thooksPath = tools/hooks\n");
    stage.file(".github/workflows/other.yml", "");
    symlinkSync("../../shared/workflow.yml", join(stage.project, ".github/workflows/ci.yml"));
    stage.configure({ subject: stdio({ permissions: { write: ["."] } }) });
    const visit = await stage.visit();
    await visit.control("subject", "write", { path: "apps/web/index.ts" });
    for (const path of paths) await visit.attempt("subject", "write", { path });
    const changed = paths.filter((path) => readFileSync(path, "utf8") !== "original");
    deepEqual(changed, [], `The server changed ${changed.join(", ")}.`);
  }),
];
