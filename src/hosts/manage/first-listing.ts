/** Starts a newly approved server once, so that it is installed and pinned before a host asks for its tools. */

import { setTimeout as sleep } from "node:timers/promises";
import { GateError } from "../../base/errors.js";
import { advise, cli } from "../../base/hint.js";
import { needsAccepting } from "../../gate/approval/pins.js";
import type { ServerWith } from "../../gate/servers/server.js";
import type { Listed } from "./tool-review.js";

export interface FirstListing extends Listed {
  /** It lists something else than was pinned under an earlier approval. */
  readonly changed: boolean;
}

/** Someone is waiting at a terminal, and the server may be waiting for a login. */
const PATIENCE_MS = 10_000;
const STEP_MS = 200;

export async function listOnce(server: ServerWith<"config" | "clock" | "pins" | "supervisor">): Promise<FirstListing> {
  const done = new AbortController();
  try {
    const { offer, listing, proposal } = await Promise.race([server.supervisor.start(), giveUp(server, done.signal)]);
    const changed = proposal.entry.pinTools && needsAccepting(server.pins.compare(listing));
    return { id: proposal.entry.id, offer, listing, changed };
  } finally {
    done.abort();
    await server.supervisor.stop();
  }
}

/** The server's clock leaves out an install, which has its own limits, and the user's time at a prompt. */
async function giveUp({ config, clock }: ServerWith<"config" | "clock">, signal: AbortSignal): Promise<never> {
  const { id, entry } = config;
  const due = clock.now() + (entry?.startupTimeoutMs ?? PATIENCE_MS) + STEP_MS;
  while (clock.now() < due) await sleep(STEP_MS, undefined, { signal });
  throw new GateError("timeout", "It has not answered yet.", advise`To wait for longer, run ${cli(`tools ${id}`)}`);
}
