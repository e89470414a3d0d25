/**
 * Each mount slows a start more than the last, and a server that may write can make any number of files that need one.
 * Where there are too many, whole directories are hidden or made read-only instead, the large and lately littered first.
 */
import { lstatSync } from "node:fs";
import { join } from "node:path";
import { realDisk } from "../../base/disk.js";

/** `remake` is for a directory with an entry that no mount can name. */
export type Mask = readonly [path: string, how: "hide" | "guard" | "remake"];

export interface Thinned {
  readonly masks: Mask[];
  /** Directories that show only these of their entries, and take no new ones. */
  readonly crowded: [directory: string, kept: string[]][];
  /** Directories that were masked as a whole. */
  readonly whole: string[];
  readonly cost: number;
}

const MOST_MOUNTS = 1_200;
const MOST_MASKED_ENTRIES = 200;
const MOST_OTHER_ENTRIES = 800;

/** `anchors` tells whether a directory above a mask takes a mount too. */
export function thin(directory: string, masks: readonly Mask[], anchors: (directory: string) => boolean): Thinned {
  const own = new Set(masks.filter(([path]) => path === directory).map(([, how]) => how));
  if (own.has("hide")) return { masks: [[directory, "hide"]], crowded: [], whole: [], cost: 1 };
  const groups = new Map<string, Mask[]>();
  for (const mask of masks) {
    if (mask[0] === directory || (own.has("guard") && mask[1] === "guard")) continue;
    const name = mask[0].slice(directory.length + 1).split("/", 1)[0] as string;
    const group = groups.get(name) ?? [];
    group.push(mask);
    groups.set(name, group);
  }
  const parts = new Map([...groups].map(([name, group]) => [name, thin(join(directory, name), group, anchors)]));

  const crowded: Thinned["crowded"] = [];
  let cost = (own.has("guard") || anchors(directory) ? 1 : 0) + sum([...parts.values()]);
  if (own.has("remake") || (cost > MOST_MOUNTS && parts.size > MOST_MASKED_ENTRIES)) {
    const names = oldestFirst(realDisk.list(directory), (name) => bornAt(join(directory, name)));
    const masked = names.filter((name) => parts.has(name));
    const others = names.filter((name) => !parts.has(name)).slice(0, MOST_OTHER_ENTRIES);
    for (const name of masked.slice(MOST_MASKED_ENTRIES)) parts.delete(name);
    crowded.push([directory, [...masked.slice(0, MOST_MASKED_ENTRIES), ...others]]);
    cost = 1 + others.length + parts.size + sum([...parts.values()]);
  }
  const littered = (name: string): number =>
    (groups.get(name) ?? []).reduce((latest, [path]) => Math.max(latest, bornAt(path)), 0);
  const newest = cost > MOST_MOUNTS ? oldestFirst([...parts.keys()], littered).reverse() : [];
  const isLarge = (name: string): boolean => (parts.get(name) as Thinned).cost >= MOST_MASKED_ENTRIES / 2;
  for (const name of [...newest.filter(isLarge), ...newest.filter((each) => !isLarge(each))]) {
    const part = parts.get(name) as Thinned;
    if (cost <= MOST_MOUNTS || part.cost <= 1) continue;
    const hides = part.crowded.length > 0 || part.masks.some(([, how]) => how === "hide");
    const path = join(directory, name);
    parts.set(name, { masks: [[path, hides ? "hide" : "guard"]], crowded: [], whole: [path], cost: 1 });
    cost -= part.cost - 1;
  }
  const all = [...parts.values()];
  return {
    masks: [...(own.has("guard") ? [[directory, "guard"] as const] : []), ...all.flatMap((part) => part.masks)],
    crowded: [...crowded, ...all.flatMap((part) => part.crowded)],
    whole: all.flatMap((part) => part.whole),
    cost,
  };
}

function sum(parts: readonly Thinned[]): number {
  return parts.reduce((total, { cost }) => total + cost, 0);
}

function oldestFirst(names: readonly string[], timeOf: (name: string) => number): string[] {
  return names
    .map((name) => [name, timeOf(name)] as const)
    .sort((a, b) => a[1] - b[1])
    .map(([name]) => name);
}

/** Unlike the other times, a server cannot set it. */
function bornAt(path: string): number {
  try {
    const { birthtimeMs, ctimeMs } = lstatSync(path);
    return birthtimeMs || ctimeMs;
  } catch {
    return Number.MAX_SAFE_INTEGER;
  }
}
