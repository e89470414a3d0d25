import type { GatewayEvents } from "./api.js";

export type Listener<Name extends keyof GatewayEvents> = (event: GatewayEvents[Name]) => void;

export class Events {
  readonly #listeners = new Map<keyof GatewayEvents, Set<Listener<never>>>();

  on<Name extends keyof GatewayEvents>(name: Name, listener: Listener<Name>): () => void {
    const listeners = this.#listeners.get(name) ?? new Set();
    this.#listeners.set(name, listeners.add(listener));
    return () => void listeners.delete(listener);
  }

  emit<Name extends keyof GatewayEvents>(name: Name, event: GatewayEvents[Name]): void {
    for (const listener of this.#listeners.get(name) ?? []) {
      try {
        listener(event as never);
      } catch {
        // A host's faulty listener must not leave a start, a stop or a record half done.
      }
    }
  }
}
