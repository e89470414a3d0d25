import type { ChildProcess } from "node:child_process";
import type { GateError } from "../base/errors.js";
import type { Broker } from "../net/sandbox/broker.js";
import type { Child, Exit } from "./child.js";
import type { Passed } from "./linux/helper.js";
import type { Machine } from "./machine.js";
import type { Plan } from "./plan.js";

export type BackendName = "bubblewrap" | "landlock";

/** One way to confine a plan. All of them run the same helper, and put connections through the same broker. */
export interface Backend {
  readonly name: BackendName;
  /** Why it cannot work on this machine. No plan has a part in the answer, so no server can bring about a weaker choice. */
  obstacle(): GateError | undefined;
  prepare(request: SandboxRequest): Setup;
}

export interface SandboxRequest {
  readonly plan: Plan;
  readonly machine: Machine;
  readonly broker: Broker;
  readonly stateRoot: string;
}

/** One sandbox, from the command that runs the helper to the end. */
export interface Setup {
  /** All that `ps` shows: no path, argument or variable of the entry is in these two. */
  readonly argv: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  /** Inherited from `FIRST_FILE` on. The helper's come first. */
  readonly files: readonly Passed[];
  /** Takes the descriptors that the helper has handed over. The server starts after it. */
  takeOver(lines: readonly number[], helper: number, outermost: number): Promise<Pick<Child, "root">>;
  /** Ends every process. */
  kill(outermost: ChildProcess): void;
  close(exit?: Exit): void;
}

export const FIRST_FILE = 4;
