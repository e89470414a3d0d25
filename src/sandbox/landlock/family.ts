/** The processes of one sandbox. Its supervisor adopts every orphan, so they are exactly the supervisor's descendants. */
import { readdirSync, readFileSync } from "node:fs";

export interface Kin {
  readonly pid: number;
  readonly parent: number;
  readonly group: number;
}

const MOST_GENERATIONS = 256;

/** Takes a thread's id as well. Undefined once it has gone. */
function kinOf(pid: number): Kin | undefined {
  try {
    const text = readFileSync(`/proc/${pid}/stat`, "latin1");
    // A process chooses its own name, which comes first and in brackets.
    const [, parent, group] = text.slice(text.lastIndexOf(")") + 2).split(" ");
    return { pid, parent: Number(parent), group: Number(group) };
  } catch {
    return undefined;
  }
}

export function descendsFrom(supervisor: number, pid: number): boolean {
  for (let at = pid, generation = 0; at > 1 && generation < MOST_GENERATIONS; generation++) {
    at = kinOf(at)?.parent ?? 0;
    if (at === supervisor) return true;
  }
  return false;
}

export function everyProcess(): Kin[] {
  return readdirSync("/proc").flatMap((name) => (/^\d+$/.test(name) && kinOf(Number(name))) || []);
}
