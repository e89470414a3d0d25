/** What one host has received so far. It is kept on disk, since a host runs a `serve` process for each entry. */

import { readdirSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import * as z from "zod/mini";
import { StateDocument } from "../../base/document.js";
import { localTime } from "../../base/local-time.js";
import { isRunning } from "../../base/lock.js";
import type { Label } from "../../policy/config/schema/limiting.js";
import type { Received } from "../../policy/limiting/flows.js";
import { hostIdentity } from "./host-identity.js";
import { Sightings } from "./sightings.js";

const FORMAT = {
  version: 1,
  schema: z.object({ private: z.optional(z.string()), untrusted: z.optional(z.string()) }),
  recovery: "Deleting it forgets what this agent has received.",
};

export class HostHistory {
  readonly sightings: Sightings;
  readonly #file: StateDocument<Received>;
  #received: Received = {};

  constructor(stateRoot: string, hostIsParent: boolean) {
    const name = `flows/${hostIdentity(hostIsParent)}`;
    this.#file = new StateDocument(stateRoot, `${name}.json`, FORMAT);
    this.sightings = new Sightings(join(stateRoot, `${name}.addresses`));
  }

  received(): Received {
    this.#received = this.#file.current() ?? {};
    return this.#received;
  }

  /** Undefined if the host has had these kinds of result already. */
  markReceived(labels: readonly Label[], call: string): Promise<void> | undefined {
    const kinds = labels.filter((label) => label === "private" || label === "untrusted");
    if (kinds.every((kind) => this.#received[kind]) || kinds.every((kind) => this.received()[kind])) return undefined;
    const fresh = Object.fromEntries(kinds.map((kind) => [kind, timed(call)]));
    return this.#file.update((now) => ({ ...fresh, ...now })).then(() => this.#forgetEndedHosts());
  }

  #forgetEndedHosts(): void {
    const directory = dirname(this.#file.path);
    for (const name of readdirSync(directory))
      if (!isRunning(Number.parseInt(name, 10))) rmSync(join(directory, name), { recursive: true, force: true });
  }
}

export function timed(call: string): string {
  return `${call} at ${localTime(Date.now()).time}`;
}
