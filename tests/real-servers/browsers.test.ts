import { readFileSync, rmSync } from "node:fs";
import { resolve } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { web } from "../support/listeners.js";
import { textOf, world } from "../support/world.js";

const { TEST_REGISTRY, NODE_EXTRA_CA_CERTS, HTTPS_PROXY, NO_PROXY } = process.env;

/** The entry names no browser and no flag for one. Nobody can be asked, so every other host is refused. */
async function browsing(...args) {
  const page = await web((_request, response) =>
    response.setHeader("content-type", "text/html").end("<title>Birds</title>Wren"),
  );
  const w = world(
    {
      s: {
        command: "npx",
        args: ["-y", ...args],
        permissions: { unixSockets: true, network: [`localhost:${page.port}`] },
      },
    },
    {},
    { npm_config_registry: TEST_REGISTRY, NODE_EXTRA_CA_CERTS, HTTPS_PROXY, NO_PROXY },
  );
  const gateway = await w.approved();
  const call = async (tool, args = {}) => textOf(await gateway.call({ server: "s", tool }, args));
  return { call, project: w.project, url: `http://localhost:${page.port}/` };
}

test("Playwright MCP takes a screenshot that can be opened", async () => {
  const { call, url, project } = await browsing("@playwright/mcp@latest");
  expect(await call("browser_navigate", { url })).toContain("Birds");
  const [, named] = /\((\S+\.png)\)/.exec(await call("browser_take_screenshot"));
  const file = resolve(project, named);
  onTestFinished(() => rmSync(/^\/tmp\/soba-gate-[0-9a-f]{20}/.exec(file)[0], { recursive: true }));
  expect(readFileSync(file, "latin1").slice(1, 4)).toBe("PNG");
});

test("Chrome DevTools MCP opens a page", async () => {
  const { call, url } = await browsing("chrome-devtools-mcp@latest", "--no-usage-statistics");
  expect(await call("new_page", { url })).toContain(url);
});

test("the Puppeteer server reads a page", async () => {
  const { call, url } = await browsing("@modelcontextprotocol/server-puppeteer");
  await call("puppeteer_navigate", { url });
  expect(await call("puppeteer_evaluate", { script: "document.body.innerText" })).toContain("Wren");
});
