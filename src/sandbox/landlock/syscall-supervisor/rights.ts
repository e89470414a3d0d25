/** The supervisor's judgement of a real path, with the errors that mounts would give. */
import { refusal } from "../../linux/libc.js";
import type { Layout } from "../layout.js";
import { type Access, NONE, READ, View, WRITE } from "../view.js";
import type { Entry, Named } from "./lookup.js";
import { isInside } from "./processes.js";

const SHARED_MEMORY = /^\/dev\/shm(?=\/|$)/;
/** What the kernel adds to the path of a file that has lost its name. */
const DELETED = / \(deleted\)$/;
const OF_A_PROCESS = /^\/proc\/(\d+)(?:\/task\/\d+)?(?:\/([^/]+)|$)/;
const OF_THE_MACHINE =
  /^\/proc(\/(cpuinfo|meminfo|stat|uptime|loadavg|version|filesystems|vmstat|sys\/(kernel|vm|fs)\/.*))?$/;

export class Rights {
  readonly view: View;
  readonly texts: ReadonlyMap<string, string>;
  readonly unixSockets: boolean;
  readonly #sharedMemory: string;

  constructor({ regions, texts, sharedMemory, unixSockets }: Layout) {
    this.unixSockets = unixSockets;
    this.view = new View(regions);
    this.texts = new Map(texts);
    this.#sharedMemory = sharedMemory;
  }

  at(path: string): Access {
    const [, pid, file] = OF_A_PROCESS.exec(path) ?? [];
    // The network is the machine's, and `mem` would be ptrace by another name.
    if (pid) return file !== "net" && file !== "mem" && isInside(Number(pid)) ? READ : NONE;
    if (OF_THE_MACHINE.test(path)) return READ;
    return Math.min(this.view.accessAt(path), this.view.accessAt(path.replace(DELETED, ""))) as Access;
  }

  require(path: string, wanted: Access): void {
    const access = this.at(path);
    if (access < wanted) throw refusal(access === READ ? "EROFS" : this.view.isKnown(path) ? "EACCES" : "ENOENT");
  }

  /** Throws unless this name may be made, removed or replaced. */
  changeable(entry: Entry): Entry {
    if (this.at(entry.path) !== WRITE) throw refusal("EROFS");
    if (this.view.isAnchor(entry.path)) throw refusal("EBUSY");
    return entry;
  }

  /** It judges the unresolved path, which is safe only for deciding to leave a call to the kernel. A writable place may hold links. */
  isPlainlyRuled(path: string): boolean {
    return !path.includes("/../") && this.view.ruledAt(path) === READ;
  }

  /** Paths under /dev/shm are rewritten, since no variable redirects them as TMPDIR does /tmp. */
  isMoved(path: string): boolean {
    return SHARED_MEMORY.test(path);
  }

  moved(named: Named): Named {
    const [from, path] = named;
    return this.isMoved(path) ? [from, path.replace(SHARED_MEMORY, () => this.#sharedMemory)] : named;
  }
}
