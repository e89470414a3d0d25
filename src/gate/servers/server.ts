/** Puts together the parts that work for one configured server. */

import type { AuditLog } from "../../audit/log.js";
import type { CredentialStore } from "../../auth/keychain.js";
import { LogFiles } from "../../hosts/live/log-files.js";
import type { ServerConfig } from "../../policy/config/load.js";
import type { Listing } from "../../policy/pins.js";
import { Sanitizer } from "../../redact/sanitizer.js";
import type { GatedTool } from "../api.js";
import type { Approved } from "../approval/approvals.js";
import { exposedNeighbours, type Neighbour } from "../approval/neighbours.js";
import type { Proposal } from "../approval/proposal.js";
import type { Flows } from "../call/flows.js";
import { Judge } from "../call/judge.js";
import { Offer } from "../call/offer.js";
import type { Host } from "../call/refusals.js";
import type { Asker } from "../prompts/asker.js";
import { PromptRouter } from "../prompts/router.js";
import { Recorder } from "../reporter.js";
import type { Parts, Using } from "../start/connector.js";
import { ServerLog } from "./server-log.js";
import { ServerStore } from "./store.js";
import { Supervisor } from "./supervisor.js";

/** What one gateway has once, for all of its servers. */
export interface Shared extends Using<"project" | "sanitizer" | "variables" | "dial" | "events" | "abilities"> {
  readonly log: AuditLog;
  readonly credentials: CredentialStore;
  readonly asker: Asker;
  readonly host: Host;
}

export interface Server extends Parts, Pick<Shared, "asker" | "host"> {
  readonly id: string;
  readonly supervisor: Supervisor;
  readonly judge: Judge;
  offerOf(approved: Approved, listing: Listing): Offer;
}

interface Neighbours {
  readonly servers: readonly Server[];
  readonly ids: readonly string[];
  tools(): GatedTool[];
}

export function createServer(config: ServerConfig, shared: Shared, neighbours: Neighbours, flows: Flows): Server {
  const { project, variables, dial, asker, events, abilities, host } = shared;
  const { id } = config;
  const sanitizer = new Sanitizer({ gateway: shared.sanitizer, server: id, events });
  const store = new ServerStore(project, id, shared.credentials);
  // As first worked out, so that a running server can be asked what its sandbox was built with.
  const exposed = new WeakMap<Proposal, Neighbour[]>();
  const parts: Parts = {
    config,
    project,
    store,
    sanitizer,
    variables,
    dial,
    events,
    abilities,
    recorder: new Recorder(shared.log, id, sanitizer),
    output: new ServerLog(new LogFiles(project.places.stateRoot, store.directory), sanitizer, host),
    audience: new PromptRouter(asker),
    exposedNeighbours(writer) {
      const others = neighbours.servers.map((other) => () => other.store.consent.standing(other.config).proposal);
      return (
        exposed.get(writer) ??
        (exposed.set(writer, exposedNeighbours(writer, others, project.places)).get(writer) as Neighbour[])
      );
    },
  };
  const offerOf = ({ entry, permissions, sandboxed }: Approved, listing: Listing): Offer => {
    const drift = entry.pinTools ? store.pins.compare(listing) : undefined;
    return new Offer({ server: id, servers: neighbours.ids, permissions, sandboxed, listing, drift });
  };
  const supervisor = new Supervisor(parts, {
    offerOf,
    offerChanged: () => events.emit("tools", neighbours.tools()),
    stateChanged: (state, error) =>
      events.emit("state", { server: id, state, ...(error && { error: error.toJSON() }) }),
    toRestart: () => host.toRestart(id),
  });
  return Object.assign(parts, { id, asker, host, supervisor, judge: new Judge(id, parts, flows, events), offerOf });
}
