import type { Link } from "../../client/link.js";
import type { Dialer } from "../../net/dial.js";
import type { ServerConfig } from "../../policy/config/load.js";
import type { Sanitizer } from "../../redact/sanitizer.js";
import type { Abilities } from "../api.js";
import type { Approved } from "../approval/approvals.js";
import type { Neighbour } from "../approval/neighbours.js";
import type { Proposal } from "../approval/proposal.js";
import type { Events } from "../events.js";
import type { Project } from "../project.js";
import type { PromptRouter } from "../prompts/router.js";
import type { Recorder } from "../reporter.js";
import type { ServerLog } from "../servers/server-log.js";
import type { ServerStore } from "../servers/store.js";
import type { Variables } from "./variables.js";

/** The parts that work for one server. A function names those that it uses, with `Using`. */
export interface Parts {
  readonly config: ServerConfig;
  readonly project: Project;
  readonly store: ServerStore;
  readonly sanitizer: Sanitizer;
  readonly recorder: Recorder;
  readonly output: ServerLog;
  readonly audience: PromptRouter;
  readonly variables: Variables;
  readonly dial: Dialer;
  readonly events: Events;
  /** The gateway's own. A call may bring others. */
  readonly abilities: Abilities;
  exposedNeighbours(writer: Proposal): Neighbour[];
}

export type Using<Names extends keyof Parts> = Pick<Parts, Names>;

/** The way to one approved server. A start may open it twice, to try the other protocol era. */
export interface Route {
  readonly approved: Approved;
  open(): Promise<Link>;
  /** What confines the server, once it is open. */
  backend?(): string | undefined;
  /** What may put right the failure that this text tells of, given what was refused after `since`. */
  advise?(text: string, since: number, call?: AdvisedCall): string | undefined;
  /** Told of each tool result's texts before the caller gets it. Returns what the caller should be told besides. */
  answered?(texts: readonly string[]): Promise<string | undefined> | undefined;
}

export interface AdvisedCall {
  readonly arguments: unknown;
  readonly succeeded: boolean;
}
