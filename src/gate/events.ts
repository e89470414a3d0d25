/** How the code outside hears what happens in the core. No event leaves with a known credential in it. */

import type { AuditRecord } from "../audit/events.js";
import type { GrantItem } from "../policy/permissions.js";
import type { Sanitizer } from "../redact/sanitizer.js";
import type { GatewayEvents } from "./api.js";

export interface GateEvents extends GatewayEvents {
  /** Something that a server lacked. `command` tells which of its command lines did. */
  refused: { readonly server: string; readonly command: string; readonly item: GrantItem };
  /** A host has accepted a request in which the stand-in for this variable was replaced. */
  standIn: { readonly server: string; readonly name: string };
  /** The audit record of a connection. A listener to `audit` would cost each call two more redactions. */
  connection: AuditRecord;
  /** What a server printed or logged. */
  output: { readonly server: string; readonly source: "stderr" | "log"; readonly lines: string[] };
}

export type Listener<Name extends keyof GateEvents> = (event: GateEvents[Name]) => void;

export class Events {
  readonly #listeners = new Map<keyof GateEvents, Set<Listener<never>>>();
  readonly #sanitizer: Sanitizer;

  constructor(sanitizer: Sanitizer) {
    this.#sanitizer = sanitizer;
  }

  on<Name extends keyof GateEvents>(name: Name, listener: Listener<Name>): () => void {
    const listeners = this.#listeners.get(name) ?? new Set();
    this.#listeners.set(name, listeners.add(listener));
    return () => void listeners.delete(listener);
  }

  emit<Name extends keyof GateEvents>(name: Name, event: GateEvents[Name]): void {
    const listeners = this.#listeners.get(name);
    if (!listeners?.size) return;
    const shown = this.#sanitizer.data(event);
    for (const listener of listeners) {
      try {
        listener(shown as never);
      } catch {
        // A host's faulty listener must not leave a start, a stop or a record half done.
      }
    }
  }
}
