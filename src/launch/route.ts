import type { Abilities } from "../api.js";
import type { Link } from "../client/link.js";
import type { ServerConfig } from "../config/load.js";
import type { Approved } from "../consent/consent.js";
import type { Neighbour } from "../consent/neighbours.js";
import type { Proposal } from "../consent/proposal.js";
import type { ServerStore } from "../consent/store.js";
import type { Events } from "../core/events.js";
import type { Outlet } from "../core/outlet.js";
import type { Project } from "../core/project.js";
import type { Recorder } from "../core/recorder.js";
import type { ServerLog } from "../live/server-log.js";
import type { Dialer } from "../net/dial.js";
import type { Audience } from "./host/audience.js";
import type { Variables } from "./variables.js";

/** The parts that work for one server. A function names those that it uses, with `Using`. */
export interface Parts {
  readonly config: ServerConfig;
  readonly project: Project;
  readonly store: ServerStore;
  readonly outlet: Outlet;
  readonly recorder: Recorder;
  readonly output: ServerLog;
  readonly audience: Audience;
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
