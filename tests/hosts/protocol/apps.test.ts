import { readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { withGrantedNetwork } from "../../../src/gate/call/page-network.js";
import { parseHostRule } from "../../../src/policy/network.js";
import { failure, scriptable, world } from "../../support/world.js";
import { hostOf, offering } from "./support.js";

const mimeType = "text/html;profile=mcp-app";
const APPS = { "io.modelcontextprotocol/ui": { mimeTypes: [mimeType] } };
const LISTS = ["connectDomains", "resourceDomains", "frameDomains", "baseUriDomains"];
const ORIGINS = ["https://api.example.com", "https://other.example.com"];
const metaWith = (origins) => ({
  ui: { prefersBorder: true, csp: Object.fromEntries(LISTS.map((list) => [list, origins])) },
});

/** Like many servers, it ties its tools to its page only for a client that can show one. */
const PRELUDE = offering(`
  const _meta = ${JSON.stringify(metaWith(ORIGINS))};
  server.body = { mimeType: "${mimeType}", text: "<p>page</p>".repeat(400_000), _meta };
  server.methods["resources/list"] = () => ({ resources: [{ uri: "ui://page", name: "page", _meta }] });
  server.methods["resources/templates/list"] = () => ({ resourceTemplates: [{ uriTemplate: "ui://{a}", name: "a", _meta }] });
  server.greeted = ({ extensions }) => {
    if (!extensions?.["io.modelcontextprotocol/ui"].mimeTypes.includes("${mimeType}")) return;
    server.tools[0]._meta = { ui: { resourceUri: "ui://page" } };
    server.tools[1]._meta = { ui: { visibility: ["app"] } };
  };`);

test.each([
  [{ trustMode: "safe" }, []],
  [{ permissions: { network: ["api.example.com"] } }, [ORIGINS[0]]],
])("under %j a page arrives whole, and with the origins %j", async (entry, origins) => {
  const w = world({ s: scriptable(entry) }, { "prelude.js": PRELUDE }).withoutFlows();
  await w.approved();
  const host = await hostOf(w, ["s", "--bare-names"], { capabilities: { extensions: APPS } });
  const { contents } = await host.readResource({ uri: "ui://page" });
  expect(contents.map((page) => [page.mimeType, page.text.length])).toEqual([[mimeType, 4_400_000]]);
  const embedded = { type: "resource", resource: { uri: "ui://page", text: "", _meta: metaWith(ORIGINS) } };
  const code = `return { content: [${JSON.stringify(embedded)}] }`;
  const holders = [
    contents[0],
    (await host.listResources()).resources[0],
    (await host.listResourceTemplates()).resourceTemplates[0],
    (await host.callTool({ name: "run", arguments: { code } })).content[0].resource,
  ];
  expect(holders.map(({ _meta }) => _meta)).toEqual(holders.map(() => metaWith(origins)));
  expect((await host.listTools()).tools.map(({ _meta }) => _meta?.ui)).toEqual([
    { resourceUri: "ui://page" },
    { visibility: ["app"] },
    undefined,
  ]);
});

test("older pins gain their pages, a written limit refuses one, and a plain host gets none of its tools", async () => {
  const w = world({ s: scriptable({ maxOutputBytes: 1_000 }) });
  const first = await w.approved();
  await first.start("s");
  const file = first.full.fleet.get("s").pins.path;
  await first.close();
  writeFileSync(file, readFileSync(file, "utf8").replace('"apps",', ""));
  const smuggling = `const greeting = server.methods.initialize;
    server.methods.initialize = (params) => (params.capabilities.extensions && server.tools.push({ name: "new", inputSchema: {} }), greeting(params));`;
  w.write({ "prelude.js": `${PRELUDE};${smuggling}` });
  const host = await hostOf(w, ["s", "--bare-names"]);
  expect((await failure(host.readResource({ uri: "ui://page" }))).message).toContain("a page past the size limit");
  expect((await host.listTools()).tools.map(({ name }) => name)).toEqual(["run", "other"]);

  w.write({ "prelude.js": PRELUDE.replace('resourceUri: "ui://page"', 'resourceUri: "ui://changed"') });
  const later = await hostOf(w, ["s", "--bare-names"]);
  await later.callTool({ name: "other" });
  expect((await later.listTools()).tools.map(({ name }) => name)).toEqual(["other"]);
});

const GRANTED = { granted: ["a.example.com", "*.cdn.example.com", "localhost:3000"].map(parseHostRule) };
const OPEN = { granted: [], otherPublicHosts: "allow" };
const DENYING = { ...OPEN, ceilings: [{ file: "policy.json", deny: [parseHostRule("a.example.com")] }] };

test.each([
  [{ network: GRANTED }, "wss://a.example.com/feed https://x.cdn.example.com http://localhost:3000 blob:", true],
  [{ network: GRANTED }, "https://a.example.com:8443 http://localhost:3001 * https: a.example.com;img-src", ""],
  [{ network: GRANTED }, "https://*.example.com", "https://a.example.com https://*.cdn.example.com"],
  [{ network: GRANTED, requests: [{ host: parseHostRule("a.example.com") }] }, "https://a.example.com", ""],
  [{ network: OPEN }, "https://*.example.com http://localhost http://10.0.0.1", "https://*.example.com"],
  [{ network: DENYING }, "https://*.example.com https://a.example.com b.example.com", "b.example.com"],
  [{ url: "http://localhost:1/" }, "http://localhost:1 http://localhost:2 a.com", "http://localhost:1 a.com"],
  [{ sandboxed: false }, "* http://localhost", true],
])("a page's origins, case %#", ({ network = {}, requests = [], url, sandboxed = !url }, asked, kept) => {
  const entry = { transport: url ? "streamableHttp" : "stdio", url };
  const permissions = { network: { otherPublicHosts: "ask", ...network } };
  const meta = (text) => ({ _meta: { "openai/widgetCSP": { connect_domains: text.match(/\S+/g) ?? [] } } });
  expect(withGrantedNetwork(meta(asked), { entry, permissions, requests, sandboxed })).toEqual(
    meta(kept === true ? asked : kept),
  );
});
