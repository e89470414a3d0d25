import type { GatewayEvents } from "../api.js";

export type Listener<Name extends keyof GatewayEvents> = (event: GatewayEvents[Name]) => void;

export class Events {
  readonly #listeners: { [Name in keyof GatewayEvents]: Set<Listener<Name>> } = {
    state: new Set(),
    tools: new Set(),
    audit: new Set(),
    notice: new Set(),
  };

  on<Name extends keyof GatewayEvents>(name: Name, listener: Listener<Name>): () => void {
    this.#listeners[name].add(listener);
    return () => void this.#listeners[name].delete(listener);
  }

  emit<Name extends keyof GatewayEvents>(name: Name, event: GatewayEvents[Name]): void {
    for (const listener of this.#listeners[name]) {
      try {
        listener(event);
      } catch {
        // A host's faulty listener must not leave a start, a stop or a record half done.
      }
    }
  }
}
