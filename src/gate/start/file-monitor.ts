/** Looks after one running sandbox's files: what its results name, what it saves, and what the user should hear of. */

import { messageOf } from "../../base/errors.js";
import { isWithin } from "../../policy/paths.js";
import { Outputs } from "../../sandbox/inside/outputs.js";
import type { Findings } from "../../sandbox/project/examine.js";
import { inRootOf, Watch, type Watched } from "../../sandbox/watch.js";
import type { Approved } from "../approval/approvals.js";
import type { Using } from "./connector.js";
import type { Planned } from "./plan.js";

type Attending = Using<"project" | "sanitizer" | "recorder">;

const UNPROTECTED =
  "was created or replaced. It is not protected from this server until a restart. If you did not write it, look at it now.";
const EDITED = "was changed, and your tools run what it says. If you did not change it, look at it before they do.";

export class FileMonitor {
  readonly #parts: Attending;
  readonly #planned: Planned;
  readonly #permissions: Approved["permissions"];
  #watch: Watch | undefined;
  readonly #outputs: Outputs | undefined;

  constructor(parts: Attending, { permissions }: Approved, planned: Planned) {
    const { plan, temporary } = planned;
    this.#parts = parts;
    this.#planned = planned;
    this.#outputs = temporary ? new Outputs(plan, temporary) : undefined;
    this.#permissions = permissions;
  }

  /** Notes how the project stands, just before the server starts. */
  begin(): void {
    const parts = this.#parts;
    const permissions = this.#permissions;
    const { examined } = this.#planned;
    const { projectRoot } = parts.project.places;
    const covers = (paths: readonly string[]): boolean => paths.some((path) => isWithin(path, projectRoot));
    if (!examined && !covers(permissions.read)) return;
    const inRoot = (): Watched => inRootOf(projectRoot, covers(permissions.write));
    const find = (): Watched => {
      const findings = examined?.examiner.look("search");
      // A server can lock the root against the search, but the names in it are known without one.
      return findings && !findings.closed.includes(projectRoot) ? watchedOf(findings) : inRoot();
    };
    this.#watch = new Watch(
      projectRoot,
      examined ? watchedOf(examined.findings) : inRoot(),
      () => this.#attempt("look for changed files", find),
      (path, change, isLast) => {
        parts.recorder.after({ type: "protected_path", path, change });
        parts.sanitizer.notice(
          `${path} ${change === "edited" ? EDITED : UNPROTECTED}${isLast ? " There are too many such changes to report any more." : ""}`,
        );
      },
    );
  }

  /** `root` is where the sandbox's own files are found. Returns what the caller should be told. */
  answered(texts: readonly string[], root: string | undefined): Promise<string> | undefined {
    this.#watch?.lookSoon();
    this.#attempt("save a granted file", () => this.#planned.saves?.carry());
    const copies = root
      ? this.#attempt("copy a file out of the sandbox", () => this.#outputs?.copyNamed(texts, root))
      : [];
    if (!copies?.length) return undefined;
    return Promise.resolve(
      copies.map(([named, copy]) => `${named} is inside the sandbox. Open its copy: ${copy}`).join("\n"),
    );
  }

  end(): void {
    this.#attempt("save a granted file", () => this.#planned.saves?.finish());
    this.#watch?.end();
  }

  #attempt<T>(what: string, work: () => T): T | undefined {
    try {
      return work();
    } catch (error) {
      return void this.#parts.sanitizer.notice(`Could not ${what}: ${messageOf(error)}`);
    }
  }
}

function watchedOf({ secrets, censored, guarded, watched, closed }: Findings): Watched {
  return { secrets: [...secrets, ...censored.keys()], guarded: [...guarded, ...closed], run: watched };
}
