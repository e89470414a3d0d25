/**
 * All that is done differently under Bun, which SOBA runs on. Bun 1.3 also decides how some code is written for both
 * runtimes: `net/exchange.ts`, `net/sandbox/http1.ts`, `endTls`, and `sandbox/linux/socket-stream.ts` say how.
 */

import type { Socket } from "node:net";
import { resolve } from "node:path";
import { kindBehind, realDisk } from "./disk.js";
import { attempt } from "./errors.js";
import { readText } from "./text-file.js";

export const IS_BUN = process.versions.bun !== undefined;

/** Under Bun 1.3, `fs.watch` misses changes. */
export const CAN_WATCH = !process.versions.bun?.startsWith("1.3.");

/** Under Bun 1.3, `end` closes both directions, and the host's answer is lost. */
export function halfClosing(socket: Socket & { _handle?: { shutdown(): void } }): Socket {
  if (!process.versions.bun?.startsWith("1.3.")) return socket;
  socket._final = (done) => {
    socket._handle?.shutdown();
    done();
  };
  return socket;
}

/**
 * Bun loads the `.env` files of its working directory before we run, so a clone could bring its own approvals, proxy
 * or registry. A variable that such a file mentions counts only if the process was started with it.
 */
export function withoutPlanted(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  if (!IS_BUN) return env;
  const files = realDisk.list(".").filter((name) => name.startsWith(".env"));
  const texts = files.flatMap((name) => (kindBehind(resolve(name)) === "file" ? [textOf(name)] : []));
  const mentioned = (name: string): boolean => texts.some((text) => text?.includes(name) ?? true);
  const initial = `\0${textOf("/proc/self/environ")}`;
  return Object.fromEntries(
    Object.entries(env).filter(
      ([name, value]) => !mentioned(name) || initial.includes(`\0${name}=`) || value !== process.env[name],
    ),
  );
}

/** Undefined for what cannot be read as text, which may then hold anything. */
function textOf(file: string): string | undefined {
  return attempt(() => readText(file) ?? "");
}

/** Under Bun 1.3 a WebCrypto operation does not keep the process alive, which would end in the middle of a start. */
export function keepingAlive<T>(work: Promise<T>): Promise<T> {
  const timer = setInterval(() => {}, 60_000);
  return work.finally(() => clearInterval(timer));
}
