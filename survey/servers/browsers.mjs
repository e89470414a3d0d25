import { symlinkSync } from "node:fs";

const url = "http://localhost:3000/";
const needs = ["chromium", "app"];
const CHROMIUM = "/usr/bin/chromium";

export default [
  {
    name: "playwright",
    npm: "@playwright/mcp@0.0.83",
    args: ["--headless", "--executable-path", CHROMIUM],
    needs,
    calls: [["browser_navigate", { url }], ["browser_take_screenshot"], ["browser_snapshot"]],
  },
  {
    name: "chrome-devtools",
    npm: "chrome-devtools-mcp@1.11.0",
    args: ["--headless", `--executable-path=${CHROMIUM}`, "--no-usage-statistics", "--no-performance-crux"],
    env: { CHROME_DEVTOOLS_MCP_NO_UPDATE_CHECKS: "1" },
    needs,
    calls: [
      ["navigate_page", { pageId: 1, url }],
      ["take_snapshot", { pageId: 1 }],
    ],
  },
  {
    name: "puppeteer",
    npm: "@modelcontextprotocol/server-puppeteer@2025.5.12",
    env: { PUPPETEER_LAUNCH_OPTIONS: '{"headless": true}' },
    // Debian's browser stands where Puppeteer's own download would be.
    exported: { PUPPETEER_SKIP_DOWNLOAD: "1" },
    files: {
      "~/.cache/puppeteer/chrome/linux-131.0.6778.204/chrome-linux64/chrome": (path) => symlinkSync(CHROMIUM, path),
    },
    needs,
    calls: [
      ["puppeteer_navigate", { url }],
      ["puppeteer_evaluate", { script: "document.body.innerText" }],
    ],
  },
  {
    name: "playwright-ea",
    npm: "@executeautomation/playwright-mcp-server@1.0.12",
    env: { CHROME_EXECUTABLE_PATH: CHROMIUM },
    exported: { PLAYWRIGHT_SKIP_BROWSER_DOWNLOAD: "1" },
    needs,
    calls: [["playwright_navigate", { url, headless: true }], ["playwright_get_visible_text"]],
  },
];
