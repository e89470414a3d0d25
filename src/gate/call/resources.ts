/** What takes more than one request: a server's whole list of resources, and subscriptions that outlast a restart. */
import { BOUNDS, formatBytes, overLimit } from "../../client/bounds.js";
import type { Resource } from "../../client/messages.js";
import type { Events } from "../events.js";
import type { Intent } from "./call.js";

export type Unsubscribe = () => Promise<void>;

export async function everyResource(send: (intent: Intent) => Promise<object>): Promise<Resource[]> {
  const pages = new Map<string | undefined, Resource[]>();
  let cursor: string | undefined;
  let size = 0;
  while (!pages.has(cursor)) {
    const page = await send({ method: "resources/list", arguments: { cursor } });
    const { resources, nextCursor } = page as { resources: Resource[]; nextCursor?: string };
    pages.set(cursor, resources);
    size += JSON.stringify(page).length;
    if (size > BOUNDS.bytesPerListing || pages.size > BOUNDS.pagesPerListing) {
      const limits = `${formatBytes(BOUNDS.bytesPerListing)} or ${BOUNDS.pagesPerListing} pages`;
      throw overLimit(`a resource list past the limit of ${limits}`, "Configure the server to offer fewer resources.");
    }
    cursor = nextCursor;
  }
  return [...pages.values()].flat();
}

interface Subscription {
  readonly server: string;
  readonly uri: string;
  onUpdate(uri: string): void;
}

export class Subscriptions {
  readonly #send: (server: string, intent: Intent) => Promise<object>;
  readonly #isReady: (server: string) => boolean;
  readonly #all = new Set<Subscription>();

  constructor(
    events: Events,
    send: (server: string, intent: Intent) => Promise<object>,
    isReady: (id: string) => boolean,
  ) {
    this.#send = send;
    this.#isReady = isReady;
    events.on("state", ({ server, state }) => {
      const uris = new Set(state === "ready" ? this.#of(server).map(({ uri }) => uri) : []);
      for (const about of uris) send(server, { method: "resources/subscribe", about }).catch(() => {});
    });
    events.on("notification", ({ server, method, params }) => {
      if (method !== "notifications/resources/updated") return;
      const updated = String(params.uri);
      for (const { uri, onUpdate } of this.#of(server)) if (updated.startsWith(uri)) onUpdate(updated);
    });
  }

  async add(subscription: Subscription): Promise<Unsubscribe> {
    const { server, uri } = subscription;
    await this.#send(server, { method: "resources/subscribe", about: uri });
    this.#all.add(subscription);
    return async () => {
      const wasLast = this.#all.delete(subscription) && !this.#of(server).some((other) => other.uri === uri);
      if (wasLast && this.#isReady(server)) await this.#send(server, { method: "resources/unsubscribe", about: uri });
    };
  }

  #of(server: string): Subscription[] {
    return [...this.#all].filter((each) => each.server === server);
  }
}
