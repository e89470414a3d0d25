/** Starts a newly approved server once, so that it is installed and pinned before a host asks for its tools. */
import { setTimeout as sleep } from "node:timers/promises";
import { GateError } from "../../base/errors.js";
import { needsAccepting } from "../../gate/approval/pins.js";
import type { Server } from "../../gate/servers/server.js";

export interface FirstListing {
  readonly tools: number;
  /** It lists something else than was pinned under an earlier approval. */
  readonly changed: boolean;
}

/** Someone is waiting at a terminal, and the server may be waiting for a login. */
const PATIENCE_MS = 10_000;
const STEP_MS = 200;

export async function listOnce(server: Server): Promise<FirstListing> {
  const done = new AbortController();
  try {
    const { offer, listing, approved } = await Promise.race([server.supervisor.start(), giveUp(server, done.signal)]);
    const changed = approved.entry.pinTools && needsAccepting(server.store.pins.compare(listing));
    return { tools: offer.tools.length, changed };
  } finally {
    done.abort();
    await server.supervisor.stop();
  }
}

/** An install has its own limits, so its time does not count, and nor does the user's at a prompt. */
async function giveUp({ id, config, store, audience: { clock } }: Server, signal: AbortSignal): Promise<never> {
  const patienceMs = (config.entry?.startupTimeoutMs ?? PATIENCE_MS) + STEP_MS;
  for (let since = clock.now(); clock.now() - since < patienceMs; ) {
    await sleep(STEP_MS, undefined, { signal });
    if (store.packages.installing) since = clock.now();
  }
  throw new GateError("timeout", "It has not answered yet.", `To wait for longer, run soba-gate tools ${id}`);
}
