/** The browser step of a login, in a terminal. */

import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { withoutPlanted } from "../base/bun.js";

export async function terminalBrowser(url: string, signal: AbortSignal): Promise<string | undefined> {
  // Straight to the terminal, and nowhere else: the link holds this login's state.
  process.stderr.write(
    `To log in, open this link:\n\n${url}\n\nIf the browser is on another machine, paste the address that it ends up at:\n`,
  );
  await openBrowser(url).catch(() => {});
  if (signal.aborted) return undefined;
  const lines = createInterface({ input: process.stdin, terminal: false, signal });
  for await (const line of lines) if (line.trim() !== "") return line.trim();
  return undefined;
}

async function openBrowser(url: string): Promise<void> {
  const { BROWSER, SSH_CONNECTION, DISPLAY, WAYLAND_DISPLAY } = withoutPlanted(process.env);
  if (BROWSER) {
    // No shell: the link is one argument, whatever it holds.
    const [program = "", ...args] = existsSync(BROWSER) ? [BROWSER] : BROWSER.split(" ").filter(Boolean);
    const placed = args.includes("%s") ? args.map((word) => (word === "%s" ? url : word)) : [...args, url];
    spawn(program, placed, { stdio: "ignore", detached: true })
      .on("error", () => {})
      .unref();
  } else if (!SSH_CONNECTION || DISPLAY || WAYLAND_DISPLAY) {
    // It finds its own xdg-open beside itself, so it stays outside the bundle.
    const { default: open }: typeof import("open") = createRequire(import.meta.url)("open");
    (await open(url)).on("error", () => {});
  }
}
