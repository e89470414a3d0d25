import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { impliedGrants } from "../../src/advice/needs/implied.js";
import { grantOf } from "../../src/advice/needs/suggestion.js";
import { propose } from "../../src/gate/approval/proposal.js";
import { projectAt } from "../../src/hosts/gateway.js";
import { parseConfig } from "../../src/policy/config/load.js";
import { writeFiles } from "../support/scratch.js";
import { world } from "../support/world.js";

const FILES = ["Documents/a", "my notes/a", "data/app.db", "data/a.csv", "certs/ca.pem", "certs/sa.json", "top.db"];

/** `@` is HOME, spelled out. */
function implied(entry, variables = {}) {
  const w = world(
    null,
    { "docs/a": "", "docs/client.p12": "", "test/a": "", ".env": "", "db/local.sqlite": "", ".git/config": "" },
    variables,
  );
  const more = [".ssh/id", ".kube/config", ".local/bin/tool", "servers/x/package.json", "servers/x/main.js"];
  writeFiles(w.home, Object.fromEntries([...FILES, ...more].map((name) => [name, ""])));
  symlinkSync(join(w.home, ".ssh"), join(w.project, "keys"));
  symlinkSync(join(w.home, "Documents"), join(w.project, "linked"));
  if (entry.browser) mkdirSync(join(w.home, ".cache/ms-playwright"), { recursive: true });
  const text = JSON.stringify({ servers: { s: { command: "node", ...entry } } }).replaceAll("@/", `${w.home}/`);
  const project = projectAt({ projectRoot: w.project, env: w.env });
  return impliedGrants(propose(parseConfig("mcp.json", text).servers[0], project), project);
}
const entryOf = (given) => (Array.isArray(given) ? { args: given } : { env: given });

describe("paths", () => {
  test.each([
    [["~/Documents", "@/my notes"], { write: ["~/Documents", "~/my notes"] }],
    [["--root=~/Documents"], { write: ["~/Documents"] }],
    [["--read-only", "~/Documents"], { read: ["~/Documents"] }],
    [["--read-only", "false", "~/Documents"], { write: ["~/Documents"] }],
    [["."], { write: ["."] }],
    [["--dir", "docs"], { write: ["docs"] }],
    [["./linked"], { write: ["~/Documents"] }],
    [["--db-path", "~/data/app.db"], { write: ["~/data"] }],
    [["--db-path", "~/top.db"], { write: ["~/top.db"] }],
    [["db/local.sqlite"], { write: ["db"] }],
    [["sqlite:///@/data/app.db"], { write: ["~/data"] }],
    [["sqlite://@/data/app.db"], { write: ["~/data"] }],
    [["sqlite:///db/local.sqlite"], { write: ["db"] }],
    [["file:@/data/app.db?mode=ro"], { read: ["~/data/app.db"] }],
    [["file://@/my%20notes"], { write: ["~/my notes"] }],
    [["~/data/a.csv"], { read: ["~/data/a.csv"] }],
    [["--config", "~/certs"], { read: ["~/certs"] }],
    [["~/servers/x/main.js", "~/servers/x"], { read: ["~/servers/x"] }],
    [{ MEMORY_FILE_PATH: "~/notes/m.jsonl" }, { write: ["~/notes"] }],
    [{ MEMORY_FILE_PATH: "~/notes/m.json" }, { write: ["~/notes"] }],
    [{ OUTPUT_DIR: "~/shots" }, { write: ["~/shots"] }],
    [{ ALLOWED_DIRS: "~/Documents, ~/data" }, { write: ["~/Documents", "~/data"] }],
    [{ ALLOWED_DIRS: '["@/Documents","@/data"]' }, { write: ["~/Documents", "~/data"] }],
    [{ PATH: "@/.local/bin:/usr/bin" }, { read: ["~/.local/bin"] }],
    [{ NODE_EXTRA_CA_CERTS: "~/certs/ca.pem" }, { read: ["~/certs/ca.pem"] }],
    [{ DB_SSL_CA: "~/certs/ca.pem" }, { read: ["~/certs/ca.pem"] }],
    [{ DB_SSL_DIR: "~/certs" }, { read: ["~/certs"] }],
    [["--path", "~/Documents", "--dbpath", "~/data"], { write: ["~/Documents", "~/data"] }],
    [{ OUTPUT_FORMAT: "text/plain", STORE: "acme/shop" }, {}],
    [["docs/", "--tls-key", "docs/client.p12"], { read: ["docs/client.p12"], write: ["docs"] }],
    [{ GOOGLE_APPLICATION_CREDENTIALS: "~/certs/sa.json" }, { read: ["~/certs/sa.json"] }],
    [["test", "stdio", "/api/v1", "/path/to/data.db", "sqlite::memory:", "owner/repo", "/usr/bin/env"], {}],
  ])("%j implies %j", (given, grant) => expect(grantOf(implied(entryOf(given)))).toEqual(grant));

  test.each([
    [["~"], "too wide"],
    [["/"], "too wide"],
    [["/tmp"], "too wide"],
    [["~/.ssh"], "credentials"],
    [["./keys"], "credentials"],
    [{ KUBECONFIG: "~/.kube/config" }, "credentials"],
    [["~/.local/bin"], "protected"],
    [["./.git"], "protected"],
    [["http://169.254.7.7/"], "link-local"],
  ])("%j is left out, as %s", (given, why) => {
    for (const trustMode of ["normal", "dangerous"]) {
      const { needs, notes } = implied({ ...entryOf(given), trustMode, permissions: { write: [] } });
      expect([needs, notes]).toEqual([[], [expect.stringContaining(why)]]);
    }
  });
});

test.each([
  [["postgresql://u:p@localhost:55432/app"], ["localhost:55432"]],
  [["postgres://u:12/x#@y@db.example.com/app"], ["db.example.com:5432"]],
  [["postgresql:///app?host=db.example.com&port=6543"], ["db.example.com:6543"]],
  [["mongodb://a.example:1,b.example,[::1]:3/x?replicaSet=r"], ["a.example:1", "b.example:27017", "[::1]:3"]],
  [["mongodb+srv://u:p@cluster0.ab1.mongodb.net/"], ["*.ab1.mongodb.net:27017"]],
  [["--url=redis://10.0.0.5"], ["10.0.0.5:6379"]],
  [["jdbc:sqlserver://db.example.com;databaseName=x"], ["db.example.com:1433"]],
  [["--host", "127.0.0.1", "--port", "6380"], ["127.0.0.1:6380"]],
  [["host=db.example.com port=6432 dbname=x"], ["db.example.com:6432"]],
  [{ CONNECTION: "Server=tcp:db.example.com,14330;Database=x" }, ["db.example.com:14330"]],
  [["jdbc:oracle:thin:@db.example.com:1522:x"], ["db.example.com:1522"]],
  [{ DSN: "u:p@tcp(localhost:3307)/app" }, ["localhost:3307"]],
  [{ API_BASE_URL: "https://API.example.com/v1/@me" }, ["api.example.com"]],
  [{ ES_URLS: "http://a.example:9200,http://b.example:9200" }, ["a.example:9200", "b.example:9200"]],
  [{ MYSQL_HOST: "127.0.0.1", MYSQL_PORT: "3307", REDIS_HOST: "cache" }, ["127.0.0.1:3307", "cache:6379"]],
  [{ PGHOST: "localhost", PGPORT: "55432" }, ["localhost:55432"]],
  [{ PGPORT: "55432" }, ["localhost:55432"]],
  [{ KAFKA_BROKERS: "a.example:9093,b.example" }, ["a.example:9093", "b.example:9092"]],
  [{ JIRA_HOST: "acme.atlassian.net" }, ["acme.atlassian.net"]],
  [{ HOST: "0.0.0.0", PORT: "3000", NO_PROXY: "a.example:1", SCOPES: "https://a.example/x", A: "s3://b/k" }, undefined],
  [{ EMAIL_ADDRESS: "ada@example.com", MCP_SERVER: "stdio" }, undefined],
])("%j implies the hosts %j", (given, network) => expect(grantOf(implied(entryOf(given)))).toEqual({ network }));

test("a connection string's CA file, and a login's redirect", () => {
  const env = { DB: "postgres://h.example/x?sslrootcert=@/certs/ca.pem", REDIRECT_URI: "http://localhost:8888/cb" };
  expect(grantOf(implied({ env }))).toEqual({ read: ["~/certs/ca.pem"], network: ["h.example:5432"], listen: [8888] });
});

test("an exported value gives its host, and no secret or unknown value gets into a grant", () => {
  const env = {
    A: "${ENV:DATABASE_URL}",
    B: "postgres://u:${ENV:IN_KEYCHAIN}@b.example/x",
    C: "https://${ENV:IN_KEYCHAIN}.example.com",
    D: "https://${ENV:API_TOKEN}.example.com",
    OUTPUT_DIR: "~/out/${ENV:API_TOKEN}",
  };
  const suggestion = implied({ env }, { DATABASE_URL: "mysql://u:hunter2x@a.example/x", API_TOKEN: "Zq81mmT0pLx4" });
  expect([grantOf(suggestion), suggestion.notes]).toEqual([{ network: ["a.example:3306", "b.example:5432"] }, []]);
});

test("what it has is not suggested, and its mode is not raised", () => {
  const args = ["~/Documents", "https://a.example"];
  expect(implied({ args, permissions: { write: ["~/Documents"], network: ["a.example"] } }).needs).toEqual([]);
  const safe = implied({ args, trustMode: "safe" });
  expect([grantOf(safe), safe.notes]).toEqual([{ read: ["~/Documents"] }, [expect.stringContaining("--suggested")]]);
});

test("a known package brings its row, and a package's source is not the server's host", () => {
  const npx = (spec, more = {}) => grantOf(implied({ command: "npx", args: ["-y", spec], ...more }));
  expect(npx("tavily-mcp@1.2.3")).toEqual({ network: ["api.tavily.com"] });
  expect(implied({ command: "npx", args: ["-y", "a", "~/Documents"] }).needs[0].why).toBe("named in its args");
  expect(npx("git+https://git.example/a/b.git")).toEqual({});
  expect(npx("@playwright/mcp@latest", { browser: true })).toMatchObject({
    unixSockets: true,
    read: expect.arrayContaining(["~/.cache/ms-playwright"]),
  });
});
