/** What a plan lets a server do at each path that it sees. The rules for the user's files come on top. */

/** `GRANTED` is the user's, and only the supervisor changes it. `OWN` is the server's temporary files and HOME. */
export const [NONE, READ, GRANTED, OWN] = [0, 1, 2, 3] as const;
export type Access = typeof NONE | typeof READ | typeof GRANTED | typeof OWN;

/** The deepest region above a path decides. A path here has one character for each byte, since a name need not be UTF-8. */
export type Region = readonly [path: string, access: Access];

const NOT_ASCII = /[\x80-\xff]/;

export function asText(bytes: string): string {
  return NOT_ASCII.test(bytes) ? asBuffer(bytes).toString() : bytes;
}

export function asBuffer(bytes: string): Buffer {
  return Buffer.from(bytes, "latin1");
}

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
  /** The directories above any region, in lower case. */
  readonly #above = new Set<string>();
  readonly #passages = new Set<string>();
  /** The folder that was last searched for: its files are asked about one after another. */
  #last: Region = ["", NONE];

  constructor(regions: readonly Region[]) {
    this.#exact = new Map(regions);
    for (const [path, access] of this.#exact) {
      this.#folded.set(path.toLowerCase(), Math.min(access, this.#folded.get(path.toLowerCase()) ?? OWN) as Access);
      for (let above = parentOf(path); above; above = parentOf(above)) {
        this.#above.add(above.toLowerCase());
        if (access > NONE) this.#passages.add(above);
      }
    }
  }

  accessAt(path: string): Access {
    if (this.#folded.has(path.toLowerCase())) return this.#search(path);
    const parent = parentOf(path);
    if (parent !== this.#last[0]) this.#last = [parent, this.#search(parent)];
    return this.#last[1];
  }

  #search(path: string): Access {
    const within = (regions: ReadonlyMap<string, Access>, at: string): Access =>
      regions.get(regionAbove(regions, at)) ?? NONE;
    return Math.min(within(this.#exact, path), within(this.#folded, path.toLowerCase())) as Access;
  }

  /** As with a mount point, neither a region nor a directory above one can be moved, removed or replaced. */
  isAnchor(path: string): boolean {
    return this.#folded.has(path.toLowerCase()) || this.#above.has(path.toLowerCase());
  }

  isRegion(path: string): boolean {
    return this.#exact.has(path);
  }

  /** Whether it is a directory on the way to something that the server may see. */
  isPassage(path: string): boolean {
    return this.#passages.has(path);
  }
}

function regionAbove(regions: ReadonlyMap<string, Access>, path: string): string {
  let at = path;
  while (at && !regions.has(at)) at = parentOf(at);
  return at;
}

/** Empty above the root. */
export function parentOf(path: string): string {
  return path === "/" || !path.startsWith("/") ? "" : path.slice(0, path.lastIndexOf("/")) || "/";
}
