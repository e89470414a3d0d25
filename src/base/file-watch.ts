/** Says when some files may have changed. While none does, it costs nothing and the process sleeps. */
import { type FSWatcher, statfsSync, watch } from "node:fs";
import { basename, dirname } from "node:path";
import { CAN_WATCH } from "./bun.js";
import { kindBehind, realPath, upwards } from "./disk.js";
import { attempt } from "./errors.js";

/** An editor saves in several steps, and for a moment the file may be empty or gone. */
const GATHER_MS = 100;
const POLL_MS = 500;
/** The kernel does not hear of what another machine writes to these. They are known by the numbers that `statfs` gives. */
const SHARED_FILE_SYSTEMS = Object.values({
  nfs: 0x6969,
  cifs: 0xff534d42,
  smb2: 0xfe534d42,
  fuse: 0x65735546,
  v9fs: 0x01021997,
  ceph: 0x00c36400,
  afs: 0x5346414f,
  vboxsf: 0x786f4256,
});

export class FileWatch {
  readonly #paths: () => readonly string[];
  readonly #onChange: () => void;
  #watchers: FSWatcher[] = [];
  #timer: NodeJS.Timeout | undefined;
  #isClosed = false;

  /**
   * The files need not exist, and neither need their folders. Where `paths` gives none, there is nothing to wait for, and
   * `onChange` is called twice a second, as it is where files cannot be watched. It never keeps the process alive.
   */
  constructor(paths: () => readonly string[], onChange: () => void) {
    this.#paths = paths;
    this.#onChange = onChange;
    this.renew();
  }

  /** Watches the paths as they are now. */
  renew(): void {
    if (this.#isClosed) return;
    const earlier = this.#watchers;
    this.#watchers = [];
    // The kernel gives each user only so many watches, and a revoke must be seen without one too.
    if (!CAN_WATCH || !attempt(() => this.#watchAll())) this.#tellAfter(POLL_MS);
    for (const watcher of earlier) watcher.close();
  }

  /** For a change that no file shows. */
  changed(): void {
    this.#tellAfter(GATHER_MS);
  }

  get isClosed(): boolean {
    return this.#isClosed;
  }

  close(): void {
    this.#isClosed = true;
    clearTimeout(this.#timer);
    for (const watcher of this.#watchers.splice(0)) watcher.close();
  }

  /** Returns whether every change will be heard of. */
  #watchAll(): boolean {
    const folders = namesByFolder(this.#paths());
    for (const [folder, names] of folders) this.#watchers.push(this.#watch(folder, names));
    return folders.size > 0 && ![...folders.keys()].some((each) => SHARED_FILE_SYSTEMS.includes(statfsSync(each).type));
  }

  /** A file is replaced by a rename, so it is its folder that is watched. News of the folder itself comes under its own name. */
  #watch(folder: string, names: ReadonlySet<string>): FSWatcher {
    const onEvent = (_: string, name: string | null): void => {
      if (!name || names.has(name) || name === basename(folder)) this.changed();
    };
    return watch(folder, { persistent: false }, onEvent).on("error", () => this.#tellAfter(POLL_MS));
  }

  #tellAfter(ms: number): void {
    if (this.#isClosed) return;
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      // First, so that nothing can change unseen once the listener has looked.
      this.renew();
      this.#onChange();
    }, ms).unref();
  }
}

/** For each path and for what it links to: the nearest folder above it that exists, and the next name on the way. */
function namesByFolder(paths: readonly string[]): Map<string, Set<string>> {
  const folders = new Map<string, Set<string>>();
  for (const path of new Set([...paths, ...paths.map(realPath)])) {
    const next = upwards(path).find((each) => kindBehind(dirname(each)) === "directory") ?? path;
    const names = folders.get(dirname(next)) ?? new Set();
    folders.set(dirname(next), names.add(basename(next)));
  }
  return folders;
}
