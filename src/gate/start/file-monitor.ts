/** Looks after one running sandbox's files: what its results name, what it saves, and what the user should hear of. */

import { messageOf } from "../../base/errors.js";
import { isWithin } from "../../policy/paths.js";
import type { Permissions } from "../../policy/permissions.js";
import { Outputs } from "../../sandbox/inside/outputs.js";
import type { Findings } from "../../sandbox/project/examine.js";
import { inRootOf, Watch, type Watched } from "../../sandbox/watch.js";
import type { Reporter } from "../reporter.js";
import type { Planned } from "./plan.js";

const UNPROTECTED =
  "was created or replaced. It is not protected from this server until a restart. If you did not write it, look at it now.";
const EDITED = "was changed, and your tools run what it says. If you did not change it, look at it before they do.";

export class FileMonitor {
  readonly #planned: Planned;
  readonly #reporter: Reporter;
  readonly #outputs: Outputs;
  readonly #watch: Watch | undefined;

  /** Notes how the project stands, so it is made just before the server starts. */
  constructor(planned: Planned, { write }: Permissions, projectRoot: string, reporter: Reporter) {
    const { plan, temporary, examined } = planned;
    this.#planned = planned;
    this.#reporter = reporter;
    this.#outputs = new Outputs(plan, temporary);
    if (!examined) return;
    const inRoot = (): Watched =>
      inRootOf(
        projectRoot,
        write.some((path) => isWithin(path, projectRoot)),
      );
    const find = (): Watched => {
      const findings = examined.examiner.look();
      // A server can lock the root against the search, but the names in it are known without one.
      return findings.closed.includes(projectRoot) ? inRoot() : watchedOf(findings);
    };
    this.#watch = new Watch(
      projectRoot,
      watchedOf(examined.findings),
      () => this.#attempt("look for changed files", find),
      (path, change, isLast) => {
        reporter.recordIfAble({ type: "protected_path", path, change });
        reporter.notice(
          `${path} ${change === "edited" ? EDITED : UNPROTECTED}${isLast ? " There are too many such changes to report any more." : ""}`,
        );
      },
    );
  }

  /** `root` is where the sandbox's own files are found. Returns what the caller should be told. */
  answered(texts: readonly string[], root: string | undefined): string | undefined {
    this.#watch?.lookSoon();
    this.#attempt("save a granted file", () => this.#planned.saves?.carry());
    const copies = root
      ? this.#attempt("copy a file out of the sandbox", () => this.#outputs.copyNamed(texts, root))
      : [];
    const notes = copies?.map(([named, copy]) => `${named} is inside the sandbox. Open its copy: ${copy}`);
    return notes?.join("\n") || undefined;
  }

  end(): void {
    this.#attempt("save a granted file", () => this.#planned.saves?.finish());
    this.#watch?.end();
  }

  #attempt<T>(what: string, work: () => T): T | undefined {
    try {
      return work();
    } catch (error) {
      return void this.#reporter.notice(`Could not ${what}: ${messageOf(error)}`);
    }
  }
}

function watchedOf({ secrets, censored, guarded, watched, closed }: Findings): Watched {
  return { secrets: [...secrets, ...censored.keys()], guarded: [...guarded, ...closed], run: watched };
}
