/** Resources under `serve`. One server's URIs and pages pass as they are. Among several, `Uris` says whose each is. */
import { setImmediate as nextTurn } from "node:timers/promises";
import { ProtocolError, ProtocolErrorCode } from "@modelcontextprotocol/server";
import type { ContentBlock, ReadResult, Resource } from "../../client/messages.js";
import type { GatedCallOptions } from "../../gate/call/call.js";
import type { Unsubscribe } from "../../gate/call/resources.js";
import type { TemplateDefinition } from "../../policy/pins.js";
import type { FullGateway } from "../gateway.js";
import { type Catalogue, soon } from "./catalogue.js";
import { type Address, qualified, type Templates, Uris } from "./uris.js";

export type Notify = (method: string, params?: Record<string, unknown>) => void;

/** Long enough for a server to start, since resources are not pinned. A slower one follows with `list_changed`. */
const LISTING_MS = 10_000;

export class Resources {
  readonly #gateway: FullGateway;
  readonly #catalogue: Catalogue;
  readonly #notify: Notify;
  readonly #uris = new Uris();
  readonly #lists = new Map<string, readonly Resource[]>();
  readonly #listing = new Map<string, Promise<unknown>>();
  /** The servers that a listing went out without. */
  readonly #late = new Set<string>();
  readonly #subscriptions = new Map<string, { holders: Set<unknown>; begun: Promise<Unsubscribe> }>();
  #hasListed = false;

  constructor(gateway: FullGateway, catalogue: Catalogue, notify: Notify) {
    this.#gateway = gateway;
    this.#catalogue = catalogue;
    this.#notify = notify;
  }

  /** The session's first listing waits for a start only until `firstDueAt`. What it lacks follows with `list_changed`. */
  async list(cursor: string | undefined, options: GatedCallOptions, firstDueAt?: number): Promise<object> {
    const dueAt = this.#hasListed ? undefined : firstDueAt;
    this.#hasListed = true;
    await this.#catalogue.settle();
    const running = this.#catalogue.running().map(([id]) => id);
    const ids = this.#catalogue.offering("resources");
    const needsStart = ids.some((id) => !running.includes(id));
    const waitMs = dueAt !== undefined && needsStart ? Math.max(dueAt - performance.now(), 0) : undefined;
    const { only } = this.#catalogue;
    if (only !== undefined && ids.includes(only)) return this.#pageOf(only, cursor, options, waitMs);
    const listings = ids.map((id) => [id, this.#listOne(id)] as const);
    await soon(
      Promise.all(listings.flatMap(([id, listing]) => (this.#late.has(id) ? [] : listing))),
      waitMs ?? LISTING_MS,
    );
    for (const id of this.#listing.keys()) this.#late.add(id);
    const templates = this.#claims();
    if (this.#late.size === 0 && this.#catalogue.isComplete) this.#uris.settle(templates);
    const resources = ids.flatMap((server) =>
      (this.#lists.get(server) ?? []).map((each) => ({
        ...each,
        uri: this.#uris.shown({ server, uri: each.uri }, templates),
      })),
    );
    return { resources };
  }

  templates(): TemplateDefinition[] {
    const claims = this.#claims();
    return this.#catalogue.templates().map(([server, template]) => {
      if (this.#catalogue.only !== undefined) return template;
      return { ...template, uriTemplate: this.#uris.shownTemplate({ server, uri: template.uriTemplate }, claims) };
    });
  }

  async read(wanted: string, { server, uri }: Address, options: GatedCallOptions): Promise<ReadResult> {
    const result = await this.#gateway.read(server, uri, options);
    const shown = (each: string): string => (each === uri ? wanted : this.#named(server, each));
    return { ...result, contents: result.contents.map((each) => ({ ...each, uri: shown(each.uri) })) };
  }

  /** A block of a server's result, with a URI by which the host can read what it names. */
  readable(server: string, block: ContentBlock): ContentBlock {
    if (block.type === "resource_link") return { ...block, uri: this.#named(server, block.uri) };
    if (block.type !== "resource") return block;
    return { ...block, resource: { ...block.resource, uri: this.#named(server, block.resource.uri) } };
  }

  async locate(uri: string): Promise<Address> {
    const { only } = this.#catalogue;
    if (only !== undefined) return { server: only, uri };
    const meanings = (): Address[] => this.#uris.meaningsOf(uri, this.#claims());
    const unheard = this.#catalogue.offering("resources").some((id) => !this.#lists.has(id) && !this.#late.has(id));
    if (unheard || meanings().length === 0) await this.list(undefined, {});
    if (meanings().length === 0) await Promise.all(this.#listing.values());
    const found = meanings().filter(({ server }) => this.#catalogue.includes(server));
    if (found[0] && found.length === 1) return found[0];
    const why = found[0]
      ? `Several servers offer it. Use one of: ${found.map(qualified).join(" ")}`
      : "No server offers it.";
    throw new ProtocolError(ProtocolErrorCode.InvalidParams, `Resource not found. ${why}`, { uri });
  }

  /** A host of 2026-07-28 may have several streams for one URI. Each is a `holder`. */
  async subscribe(wanted: string, holder?: unknown): Promise<void> {
    const subscription = this.#subscriptions.get(wanted) ?? { holders: new Set(), begun: this.#begin(wanted) };
    subscription.holders.add(holder);
    this.#subscriptions.set(wanted, subscription);
    await subscription.begun.catch((error) => {
      this.#subscriptions.delete(wanted);
      throw error;
    });
  }

  /** Without `wanted`, ends all that the holder has. */
  async unsubscribe(wanted: string | undefined, holder?: unknown): Promise<void> {
    for (const [uri, { holders, begun }] of this.#subscriptions) {
      if ((wanted ?? uri) !== uri || !holders.delete(holder) || holders.size > 0) continue;
      this.#subscriptions.delete(uri);
      await (await begun)();
    }
  }

  async #begin(wanted: string): Promise<Unsubscribe> {
    const { server, uri } = await this.locate(wanted);
    return this.#gateway.subscribe(server, uri, (updated) =>
      this.#notify("notifications/resources/updated", { uri: wanted + updated.slice(uri.length) }),
    );
  }

  async #pageOf(id: string, cursor: string | undefined, options: GatedCallOptions, waitMs?: number): Promise<object> {
    const request = (): Promise<object> =>
      this.#gateway.request(id, { method: "resources/list", arguments: { cursor } }, options);
    if (waitMs === undefined) return request();
    // A start keeps this process busy, so an answer that is due already goes out first.
    const page = nextTurn().then(request);
    const inTime = waitMs > 0 && (await soon(page, waitMs));
    if (inTime) return inTime;
    page.then(
      () => this.#notify("notifications/resources/list_changed"),
      (error) => this.#catalogue.complain(id, error),
    );
    return { resources: [] };
  }

  /** A server that fails or is slow takes nothing from the others' list. */
  #listOne(id: string): Promise<unknown> {
    const listing =
      this.#listing.get(id) ??
      this.#gateway
        .resources(id)
        .catch((error) => this.#catalogue.complain(id, error) ?? [])
        .then((resources) => {
          const changed = JSON.stringify(resources) !== JSON.stringify(this.#lists.get(id) ?? []);
          this.#listing.delete(id);
          this.#lists.set(id, resources);
          this.#uris.list(
            id,
            resources.map(({ uri }) => uri),
          );
          if (this.#late.delete(id) && changed) this.#notify("notifications/resources/list_changed");
        });
    this.#listing.set(id, listing);
    return listing;
  }

  #named(server: string, uri: string): string {
    const readable = this.#catalogue.only === undefined && this.#catalogue.offering("resources").includes(server);
    return readable ? this.#uris.named({ server, uri }, this.#claims()) : uri;
  }

  #claims(): Templates {
    return this.#catalogue.templates().map(([server, { uriTemplate }]) => [server, uriTemplate]);
  }
}
