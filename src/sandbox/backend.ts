import type { Helper, Passed } from "./linux/helper.js";
import type { Host } from "./machine.js";
import type { Plan } from "./plan.js";

/** One way to confine a plan. What happens inside, from the helper on, is the same for all. */
export interface Backend {
  /** The command that runs the helper confined. Throws if this machine lacks what it takes. */
  compile(plan: Plan, helper: Helper, host: Host): Invocation;
  /** What to do about a set-up that failed with this output, if that is known. */
  cureFor(output: string): string | undefined;
}

export interface Invocation {
  /** All that `ps` shows: no path, argument or variable of the entry is here. */
  readonly argv: readonly string[];
  /** Inherited from `FIRST_FILE` on. The helper's come first. */
  readonly files: readonly Passed[];
}

export const FIRST_FILE = 4;
