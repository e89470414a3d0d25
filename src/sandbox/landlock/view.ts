/** What a server may do at each real path. Landlock's rules and the supervisor's answers both come from it. */

export const [NONE, READ, WRITE] = [0, 1, 2] as const;
export type Access = typeof NONE | typeof READ | typeof WRITE;

/** The deepest region above a path decides. A path here has one character for each byte, since a name need not be UTF-8. */
export type Region = readonly [path: string, access: Access];

export function asBytes(text: string): string {
  return Buffer.from(text).toString("latin1");
}

export function cString(bytes: string): Buffer {
  return Buffer.from(`${bytes}\0`, "latin1");
}

export class View {
  readonly #exact: ReadonlyMap<string, Access>;
  /** Some file systems ignore case, so a mask covers every spelling. */
  readonly #folded = new Map<string, Access>();
  /** For each directory above a region, in lower case, the least access that any region below it gives. */
  readonly #leastBelow = new Map<string, Access>();
  readonly #passages = new Set<string>();

  constructor(regions: readonly Region[]) {
    this.#exact = new Map(regions);
    const lower = (map: Map<string, Access>, path: string, access: Access): unknown =>
      map.set(path.toLowerCase(), Math.min(access, map.get(path.toLowerCase()) ?? WRITE) as Access);
    for (const [path, access] of this.#exact) {
      lower(this.#folded, path, access);
      for (let above = parentOf(path); above; above = parentOf(above)) {
        lower(this.#leastBelow, above, access);
        if (access > NONE) this.#passages.add(above);
      }
    }
  }

  accessAt(path: string): Access {
    const within = (regions: ReadonlyMap<string, Access>, at: string): Access =>
      regions.get(regionAbove(regions, at)) ?? NONE;
    return Math.min(within(this.#exact, path), within(this.#folded, path.toLowerCase())) as Access;
  }

  /** What may be done to this path and to everything below it. */
  accessThroughout(path: string): Access {
    return Math.min(this.accessAt(path), this.#leastBelow.get(path.toLowerCase()) ?? WRITE) as Access;
  }

  /** What one Landlock rule allows on the whole region that holds this path. */
  ruledAt(path: string): Access {
    const region = regionAbove(this.#exact, path);
    return region ? this.accessThroughout(region) : NONE;
  }

  /** As with a mount point, neither a region nor a directory above one can be moved, removed or replaced. */
  isAnchor(path: string): boolean {
    return this.#folded.has(path.toLowerCase()) || this.#leastBelow.has(path.toLowerCase());
  }

  /** Whether it is a region, or on the way to one that is granted. */
  isKnown(path: string): boolean {
    return this.#exact.has(path) || this.#passages.has(path);
  }
}

function regionAbove(regions: ReadonlyMap<string, Access>, path: string): string {
  let at = path;
  while (at && !regions.has(at)) at = parentOf(at);
  return at;
}

/** Empty above the root. */
function parentOf(path: string): string {
  return path === "/" || !path.startsWith("/") ? "" : path.slice(0, path.lastIndexOf("/")) || "/";
}
