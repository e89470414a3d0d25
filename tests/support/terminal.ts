import { spawn } from "node:child_process";
import { expect, onTestFinished, vi } from "vitest";
import { CLI } from "./world.js";

export const KEYS = { down: "\x1b[B", enter: "\r", interrupt: "\x03" };

/** `soba-gate watch` in a pseudo-terminal, once it is watching. */
export async function watching(w) {
  const command = `stty cols 80 rows 24; exec '${process.execPath}' '${CLI}' watch`;
  const child = spawn("script", ["-qefc", command, "/dev/null"], { cwd: w.root, env: { ...w.env, NO_COLOR: "1" } });
  onTestFinished(() => void child.kill("SIGKILL"));
  let unread = "";
  const terminal = {
    child,
    all: "",
    type: (keys) => child.stdin.write(keys),
    /** Waits for text that came after the last that was seen. */
    async sees(text, timeout = 30_000) {
      await vi.waitFor(() => expect(unread).toContain(text), timeout);
      unread = unread.slice(unread.indexOf(text) + text.length);
    },
    async allowsOnce(title, timeout = undefined) {
      await terminal.sees(title, timeout);
      terminal.type(KEYS.down + KEYS.enter);
      await terminal.sees(`${title} Allow once`);
    },
  };
  child.stdout.setEncoding("utf8").on("data", (text) => {
    unread += text;
    terminal.all += text;
  });
  await terminal.sees("Watching");
  return terminal;
}
