import type { GateError } from "../base/errors.js";
import type { Broker } from "../net/sandbox/broker.js";
import type { Passed } from "./linux/helper.js";
import type { Machine } from "./machine.js";
import type { Mask, Plan } from "./plan.js";
import type { Layout, Monitoring } from "./supervisor/layout.js";
import type { Sockets } from "./supervisor/line.js";

export type BackendName = "bubblewrap" | "landlock";

/** One way to confine a plan. All of them run the same helper under the same supervisor, and put connections through the same broker. */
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
  readonly monitoring: Monitoring | undefined;
  /** New and empty, and below the state, which no other sandbox can see. The supervisor removes it at the end. */
  readonly directory: string;
}

/** One sandbox, from the command that runs the helper to the start of the server. */
export interface Setup {
  /** All that `ps` shows: no path, argument or variable of the entry is in these two. */
  readonly argv: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  /** The helper's, at most three. */
  readonly files: readonly Passed[];
  /** Inherited from `FIRST_FREE_FD` on. */
  readonly moreFiles: readonly Passed[];
  readonly layout: Layout;
  /** Takes the sockets that the helper has handed over. The server starts after it. */
  takeOver(sockets: readonly number[], helper: number, supervisor: number): Premises & { readonly sockets: Sockets };
}

/** What the gateway can do with a running sandbox's files. */
export interface Premises {
  /** Where the gateway finds the server's `/`. */
  readonly root: string;
  /** The server's `/tmp` and HOME: what it calls each, and what the plan does. */
  readonly ownFolders: readonly (readonly [named: string, planned: string])[];
  /** Hides what has appeared since the start, or throws. Absent if the supervisor opens every file. */
  mask?(masks: readonly Mask[]): Promise<void>;
}

/** Those below are the helper's, the supervisor's and the shell's. */
export const FIRST_FREE_FD = 10;
