/** One server's kept HOMEs. Each belongs to one command, so an entry that is edited to run something else cannot read it. */
import { execFile } from "node:child_process";
import { chmodSync, existsSync, readdirSync, renameSync, statfsSync } from "node:fs";
import { basename, join } from "node:path";
import { promisify } from "node:util";
import { discard } from "../../base/discard.js";
import { errnoOf } from "../../base/errors.js";
import { FileWatch } from "../../base/file-watch.js";
import { isFull, keepReserve, reserveFiles } from "../../base/reserve.js";
import { privateDirectory, stateUnavailable } from "../../base/state-directory.js";
import { holdsData } from "../../sandbox/inside/home.js";

const IN_USE = "home-";
const SET_ASIDE = "set-aside-";
const run = promisify(execFile);

export class Homes {
  readonly #root: string;
  readonly #directory: string;

  constructor(stateRoot: string, directory: string) {
    this.#root = stateRoot;
    this.#directory = directory;
  }

  pathOf(command: string): string {
    return join(this.#root, this.#directory, IN_USE + command.slice(0, 32));
  }

  create(command: string): string {
    const path = privateDirectory(this.#root, this.#directory, basename(this.pathOf(command)));
    keepReserve(this.#root);
    return path;
  }

  withData(): string[] {
    return this.#named(IN_USE).filter((path) => {
      // The server owns it, and may have taken away our right to look.
      chmodSync(path, 0o700);
      return holdsData(path);
    });
  }

  carry(from: string, command: string): void {
    renameSync(from, this.pathOf(command));
  }

  /** Returns where the data now is. Renaming takes no time and no space, whatever a HOME holds. */
  setAside(): string[] {
    const time = new Date().toISOString().replace(/[-:]/g, "");
    return this.withData().map((path) => {
      const aside = join(path, "..", `${SET_ASIDE}${time}-${basename(path).slice(-8)}`);
      renameSync(path, aside);
      return aside;
    });
  }

  alreadyAside(): string[] {
    return this.#named(SET_ASIDE);
  }

  async purge(): Promise<void> {
    for (const path of [...this.#named(IN_USE), ...this.alreadyAside()]) await discard(path);
  }

  /** Calls `look` whenever a gateway may have found the disk full. With no reserve to tell of that, it polls. */
  watchDisk(look: () => void): FileWatch {
    return new FileWatch(() => reserveFiles(this.#root).filter((path) => existsSync(path)), look);
  }

  /** Whether the disk that holds the audit log is full, and this HOME takes a tenth of it or cannot be measured. */
  async fillsTheDisk(command: string): Promise<boolean> {
    if (!isFull(this.#root)) return false;
    const { blocks, bsize, files } = statfsSync(this.#root);
    const share = async (unit: string, whole: number): Promise<number> => {
      const { stdout, stderr } = await run("/usr/bin/du", ["-s", unit, this.pathOf(command)], { env: {} }).catch(
        (error) => error,
      );
      return String(stderr).includes("Permission denied") ? 1 : Number.parseInt(stdout, 10) / whole;
    };
    return (await share("-B1", blocks * bsize)) > 0.1 || (files > 0 && (await share("--inodes", files)) > 0.1);
  }

  #named(prefix: string): string[] {
    const directory = join(this.#root, this.#directory);
    try {
      return readdirSync(directory).flatMap((name) => (name.startsWith(prefix) ? join(directory, name) : []));
    } catch (error) {
      if (errnoOf(error) === "ENOENT") return [];
      throw stateUnavailable(directory, error);
    }
  }
}
