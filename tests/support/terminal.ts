import { spawn } from "node:child_process";
import { once } from "node:events";
import { expect, onTestFinished, vi } from "vitest";
import { CLI } from "./world.js";

export const KEYS = { up: "\x1b[A", down: "\x1b[B", enter: "\r", interrupt: "\x03" };

/** `soba-gate watch` in a pseudo-terminal, once it is watching. */
export async function watching(w) {
  const terminal = inTerminal(w, "watch", { cwd: w.root });
  await terminal.sees("Watching");
  return terminal;
}

export function inTerminal(w, words, { cwd = w.project, rows = 24, env = { NO_COLOR: "1" } } = {}) {
  const command = `stty cols 80 rows ${rows}; exec '${process.execPath}' '${CLI}' ${words}`;
  const child = spawn("script", ["-qefc", command, "/dev/null"], { cwd, env: { ...w.env, ...env } });
  onTestFinished(() => void child.kill("SIGKILL"));
  let unread = "";
  const terminal = {
    child,
    exited: once(child, "close"),
    all: "",
    type: (keys) => child.stdin.write(keys),
    /** Waits for text that came after the last that was seen. */
    async sees(text, timeout = 30_000) {
      await vi.waitFor(() => expect(unread).toContain(text), timeout);
      unread = unread.slice(unread.indexOf(text) + text.length);
    },
    /** Up and down again reach the same choice however many of the tries were ignored. */
    async selectsOnce() {
      const trying = setInterval(() => terminal.type(KEYS.up.repeat(4) + KEYS.down), 300);
      await terminal.sees("● Allow once").finally(() => clearInterval(trying));
    },
    async allowsOnce(title, timeout = undefined) {
      await terminal.sees(title, timeout);
      await terminal.selectsOnce();
      terminal.type(KEYS.enter);
      await terminal.sees(`${title} Allow once`);
    },
  };
  child.stdout.setEncoding("utf8").on("data", (text) => {
    unread += text;
    terminal.all += text;
  });
  return terminal;
}
