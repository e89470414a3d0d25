import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createCanary } from "../../src/testing/index.js";
import { web } from "../support/listeners.js";
import { sendJson } from "../support/remote.js";
import { world } from "../support/world.js";

const { TEST_BUN, TEST_PYTHON_PREFIX, TEST_REGISTRY, NODE_EXTRA_CA_CERTS, HTTPS_PROXY, NO_PROXY } = process.env;
const npx = (name, ...args) => ({ command: "npx", args: ["-y", name, ...args] });

async function approvedWorld(entry, files = {}, variables = {}) {
  const w = world({ s: entry }, files, {
    npm_config_registry: TEST_REGISTRY,
    NODE_EXTRA_CA_CERTS,
    HTTPS_PROXY,
    NO_PROXY,
    ...variables,
  });
  mkdirSync(join(w.root, "bin"));
  for (const name of ["bun", "bunx"]) symlinkSync(TEST_BUN, join(w.root, "bin", name));
  w.env.PATH += `:${w.root}/bin:${TEST_PYTHON_PREFIX}/bin`;
  expect((await w.cli("approve --yes")).code).toBe(0);
  return w;
}

test("server-filesystem reads under safe, and writes once it is allowed to", async () => {
  const w = await approvedWorld(
    { ...npx("@modelcontextprotocol/server-filesystem", "."), trustMode: "safe" },
    { "out/a.txt": "hello" },
  );
  expect((await w.cli("call s read_text_file path=out/a.txt")).stdout).toBe("hello\n");
  const write = () => w.cli("call s write_file path=out/b.txt content=42");
  const [, advice] = /run: soba-gate (.*)/.exec((await write()).stdout);
  expect(advice).toBe("allow s --trust normal --write out");
  await w.cli(`${advice} --yes`);
  expect([(await write()).code, readFileSync(join(w.project, "out/b.txt"), "utf8")]).toEqual([0, "42"]);
});

test("server-everything adds, and sees none of the user's variables", async () => {
  const canary = createCanary();
  const w = await approvedWorld(npx("@modelcontextprotocol/server-everything@latest"), {}, { UNRELATED: canary.value });
  expect((await w.cli("call s get-sum a=2 b=3")).stdout).toContain("is 5");
  const { stdout } = await w.cli("call s get-env");
  expect(stdout).toContain("/sandbox/home");
  canary.assertAbsent(stdout);
});

test("server-memory, with no env, keeps its data across a restart and an update", async () => {
  const w = await approvedWorld(npx("@modelcontextprotocol/server-memory"));
  const entities = JSON.stringify([{ name: "Ada", entityType: "person", observations: ["likes tea"] }]);
  expect((await w.cli(["call", "s", "create_entities", `entities=${entities}`])).code).toBe(0);
  expect((await w.cli("call s read_graph")).stdout).toContain("likes tea");
  expect((await w.cli("update s")).code).toBe(0);
  expect((await w.cli("call s read_graph")).stdout).toContain("likes tea");
});

test("SOBA's own example, on bunx: refused, then reaching its API after allow", async () => {
  const canary = createCanary();
  const api = await web((_request, response) => sendJson(response, []));
  const w = await approvedWorld(
    {
      name: "GitLab MCP",
      transport: "stdio",
      command: "bunx",
      args: ["@modelcontextprotocol/server-gitlab"],
      cwd: ".",
      env: { GITLAB_PERSONAL_ACCESS_TOKEN: "${ENV:GITLAB_TOKEN}", GITLAB_API_URL: `http://localhost:${api.port}` },
      timeoutMs: 30_000,
      maxOutputBytes: 1_048_576,
      trustMode: "normal",
      enabled: true,
    },
    {},
    { GITLAB_TOKEN: canary.value },
  );
  const search = () => w.cli("call s search_repositories search=soba");
  expect([(await search()).all, api.requests]).toEqual([expect.stringContaining("soba-gate allow s --network"), []]);
  await w.cli(`allow s --network localhost:${api.port} --yes`);
  expect(await search()).toMatchObject({ code: 0, stdout: expect.stringContaining('"count": 0') });
  expect(api.requests.map(({ headers }) => headers.authorization)).toEqual([`Bearer ${canary.value}`]);
});

const PYTHON_SERVER = `
import urllib.request
try:
    from mcp.server.mcpserver import MCPServer
except ImportError:
    from mcp.server.fastmcp import FastMCP as MCPServer

server = MCPServer("python")

@server.tool()
def get(url: str) -> str:
    return urllib.request.urlopen(url).read().decode()

def main():
    server.run()

if __name__ == "__main__":
    main()
`;

test("a Python server on the mcp package reaches its granted host", async () => {
  const { port, origin } = await web();
  const entry = {
    command: `${TEST_PYTHON_PREFIX}/bin/python`,
    args: ["server.py"],
    permissions: { network: [`localhost:${port}`] },
  };
  const w = await approvedWorld(entry, { "server.py": PYTHON_SERVER });
  expect((await w.cli(`call s get url=${origin}`)).stdout).toBe("reached\n");
});

test("@playwright/mcp drives Chromium to a granted page, and is refused another", async () => {
  const page = (_request, response) =>
    response.setHeader("content-type", "text/html").end("<title>Granted page</title>");
  const [granted, other] = [await web(page), await web(page)];
  const w = await approvedWorld({
    ...npx(
      "@playwright/mcp@latest",
      "--headless",
      "--no-sandbox",
      "--isolated",
      "--executable-path",
      "/usr/bin/chromium",
      "--output-dir",
      "/tmp/playwright",
    ),
    timeoutMs: 90_000,
    permissions: { unixSockets: true, network: [`localhost:${granted.port}`] },
  });
  expect(await w.cli(`call s browser_navigate url=http://localhost:${granted.port}`)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("Granted page"),
  });
  expect(await w.cli(`call s browser_navigate url=${other.origin}`)).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(new RegExp(`ERR_CONNECTION_REFUSED.*--network 127.0.0.1:${other.port}`, "s")),
  });
  expect(other.requests).toEqual([]);
});
