/**
 * The log on disk. Each line ends in a MAC over itself and the MAC before it; the first is chained to the file's name.
 * A chain cannot show that its end or the whole file is gone, so each has a signed head, kept in another directory.
 */

import { createHmac, createSecretKey, type KeyObject, randomBytes } from "node:crypto";
import { linkSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { writeAtomically } from "../base/atomic.js";
import { digestOf } from "../base/digest.js";
import { errnoOf } from "../base/errors.js";
import { isRunning } from "../base/lock.js";
import { FORMAT_VERSION } from "./events.js";

export const LOG_DIRECTORY = "audit";
export const HEAD_DIRECTORY = "audit-heads";
export const LOG_SUFFIX = ".jsonl";
export const HEAD_SUFFIX = ".json";
/** What a log is renamed to while retention removes it and its head. */
export const PRUNED_SUFFIX = ".pruned";

const MAC_FIELD = ',"mac":"';
const MAC_LENGTH = 64;
const SEAL_LENGTH = MAC_FIELD.length + MAC_LENGTH + '"}'.length;

export interface Head {
  readonly pid: number;
  readonly host: string;
  /** How many records the file had when this was written. */
  readonly records: number;
  readonly closed: boolean;
}

export class ChainKey {
  readonly #key: KeyObject;

  constructor(stateRoot: string, create: boolean) {
    this.#key = createSecretKey(readKey(join(stateRoot, "audit-key.json"), create), "utf8");
  }

  mac(previous: string, text: string): string {
    return createHmac("sha256", this.#key).update(`${previous}\n${text}`).digest("hex");
  }

  /** `json` is an object, and the line is that object with one more member. */
  seal(previous: string, json: string): { line: string; mac: string } {
    const body = json.slice(0, -1);
    const mac = this.mac(previous, body);
    return { line: `${body}${MAC_FIELD}${mac}"}\n`, mac };
  }

  follows(previous: string, line: string): boolean {
    return this.seal(previous, `${line.slice(0, -SEAL_LENGTH)}}`).line === `${line}\n`;
  }
}

export function macOf(line: string): string {
  return line.slice(-MAC_LENGTH - 2, -2);
}

/** Names sort by the time of their first record. `tag` is empty, or an `overflowTag`. */
export function newChainName(time: string, tag: string): string {
  return `${time.replaceAll(":", "")}-${process.pid}-${randomBytes(4).toString("hex")}${tag}`;
}

/** Ends the names of one server's overflow files. */
export function overflowTag(project: string, server: string): string {
  return `-overflow-${digestOf([project, server]).slice(0, 16)}`;
}

export function tagOf(chain: string): string {
  return /-overflow-\w+$/.exec(chain)?.[0] ?? "";
}

export function startOf(chain: string): string {
  return chain.slice(0, 22).replace(/T(\d\d)(\d\d)/, "T$1:$2:");
}

export function chainsIn(stateRoot: string, directory: string, suffix: string): string[] {
  try {
    const names = readdirSync(join(stateRoot, directory)).filter((name) => name.endsWith(suffix));
    return names.map((name) => name.slice(0, -suffix.length)).sort();
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return [];
    throw error;
  }
}

export function logPath(stateRoot: string, chain: string): string {
  return join(stateRoot, LOG_DIRECTORY, chain + LOG_SUFFIX);
}

export function headPath(stateRoot: string, chain: string): string {
  return join(stateRoot, HEAD_DIRECTORY, chain + HEAD_SUFFIX);
}

export function writeHead(stateRoot: string, chain: string, key: ChainKey, records: number, closed: boolean): void {
  const head: Head = { pid: process.pid, host: hostname(), records, closed };
  const path = headPath(stateRoot, chain);
  const { line } = key.seal(`head ${chain}`, JSON.stringify({ v: FORMAT_VERSION, ...head }));
  writeFileSync(`${path}.tmp`, line, { mode: 0o600 });
  renameSync(`${path}.tmp`, path);
}

export function readHead(stateRoot: string, chain: string, key: ChainKey): Head | "missing" | "altered" {
  try {
    const line = readFileSync(headPath(stateRoot, chain), "utf8").trimEnd();
    return key.follows(`head ${chain}`, line) ? JSON.parse(line) : "altered";
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return "missing";
    throw error;
  }
}

export function isBeingWritten({ closed, host, pid }: Head): boolean {
  return !closed && host === hostname() && isRunning(pid);
}

function readKey(path: string, create: boolean): string {
  try {
    const key = /^\{"version":1,"key":"([0-9a-f]{64})"\}\s*$/.exec(readFileSync(path, "utf8"))?.[1];
    if (key === undefined) throw new Error(`${path} is damaged. Restore it, or move it and the old logs away.`);
    return key;
  } catch (error) {
    if (!create || errnoOf(error) !== "ENOENT") throw error;
  }
  // A link fails if the name is taken, so of several first runs exactly one makes the key.
  const fresh = `${path}.${process.pid}`;
  writeAtomically(fresh, `${JSON.stringify({ version: 1, key: randomBytes(32).toString("hex") })}\n`);
  try {
    linkSync(fresh, path);
  } catch (error) {
    if (errnoOf(error) !== "EEXIST") throw error;
  } finally {
    rmSync(fresh);
  }
  return readKey(path, false);
}
