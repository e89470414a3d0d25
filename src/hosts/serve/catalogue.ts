/** The tools that `serve` offers: pinned ones with nothing started, live ones once a server runs. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Tool } from "@modelcontextprotocol/server";
import type { ToolReference } from "../../api.js";
import { asGateError } from "../../errors.js";
import type { GatewayCore } from "../../manage/gateway.js";
import type { Offer } from "../../run/offer.js";
import type { Server } from "../../run/server.js";
import { stampOf } from "../../state/document.js";

export interface Selection {
  /** Empty for all of them. */
  readonly ids: readonly string[];
  readonly bareNames: boolean;
  log(message: string): void;
}

/** A server that installs or stays silent must not hold up the others. Its tools follow with `list_changed`. */
const FIRST_LISTING_MS = 2_500;

export class Catalogue {
  readonly #core: GatewayCore;
  readonly #selection: Selection;
  readonly #firstStarts = new Map<Server, Promise<unknown>>();
  readonly #pinned = new Map<Server, Offer>();
  readonly #absences = new Map<string, string>();
  #stamps: string;

  constructor(core: GatewayCore, selection: Selection) {
    this.#core = core;
    this.#selection = selection;
    this.#stamps = this.#currentStamps();
  }

  /** Takes up an approval, grant, revocation or login from another terminal. Returns whether there was any. */
  async refresh(): Promise<boolean> {
    const stamps = this.#currentStamps();
    if (stamps === this.#stamps) return false;
    this.#stamps = stamps;
    await this.#core.reload().catch((error) => this.#selection.log(asGateError(error).message));
    this.#pinned.clear();
    for (const server of this.#servers()) {
      if (server.supervisor.state !== "starting") this.#firstStarts.delete(server);
      server.supervisor.session?.reoffer();
    }
    return true;
  }

  /** Answers with what is ready soon. A server that has no pins to answer from is started, once. */
  async settle(): Promise<void> {
    const listed = this.refresh().then(() => {
      for (const server of this.#servers()) {
        if (this.#firstStarts.has(server) || this.#offerOf(server) !== "unlisted") continue;
        this.#firstStarts.set(server, soon(server.supervisor.start().catch(() => {})));
      }
      return Promise.all(this.#firstStarts.values());
    });
    await soon(listed);
  }

  tools(): Tool[] {
    return this.#offers().flatMap(([, offer]) =>
      offer.tools.map(({ name, tool, description, inputSchema, readOnly }) => ({
        name: this.#selection.bareNames ? tool : name,
        description,
        inputSchema: inputSchema as Tool["inputSchema"],
        // Hosts act on these, so they come from local policy alone.
        annotations: { readOnlyHint: readOnly, destructiveHint: !readOnly, openWorldHint: !readOnly },
      })),
    );
  }

  instructions(): string | undefined {
    const own = this.#offers().flatMap(([id, { instructions }]) =>
      instructions ? [`From the server "${id}":\n${instructions}`] : [],
    );
    const absent = [...this.#absences.keys()].map(
      (id) => `The server "${id}" is not available. To see why, the user can run: soba-gate status`,
    );
    return [...absent, ...own].join("\n\n") || undefined;
  }

  /** The tool behind a name, if its server is one of ours. */
  async locate(name: string): Promise<ToolReference | undefined> {
    const { ids, bareNames } = this.#selection;
    const reference = bareNames ? { server: ids[0] as string, tool: name } : name;
    if (!this.#servers().some(({ supervisor }) => supervisor.session?.offer.find(reference)))
      await soon(this.refresh());
    return this.#servers().includes(this.#core.fleet.ownerOf(reference)) ? reference : undefined;
  }

  #servers(): Server[] {
    const { ids } = this.#selection;
    return this.#core.fleet.servers.filter(({ id }) => ids.length === 0 || ids.includes(id));
  }

  #offers(): [id: string, offer: Offer][] {
    return this.#servers().flatMap((server) => {
      const offer = this.#offerOf(server);
      return typeof offer === "string" ? [] : [[server.id, offer]];
    });
  }

  #offerOf(server: Server): Offer | "unlisted" | "absent" {
    const { session, lastError } = server.supervisor;
    try {
      const offer = session?.offer ?? this.#pinned.get(server) ?? pinnedOffer(server);
      if (offer && !session) this.#pinned.set(server, offer);
      if (!offer && lastError && this.#firstStarts.has(server)) throw lastError;
      this.#absences.delete(server.id);
      return offer ?? "unlisted";
    } catch (thrown) {
      if (server.config.entry?.enabled === false) return "absent";
      const { message, hint } = server.outlet.error(thrown);
      if (this.#absences.get(server.id) !== message)
        this.#selection.log(`${server.id} is not offered: ${message} ${hint}`);
      this.#absences.set(server.id, message);
      return "absent";
    }
  }

  #currentStamps(): string {
    const files = this.#servers().flatMap(({ store }) => store.watched);
    return [this.#core.project.configFile, ...files].map(stampOf).join();
  }
}

/** What the server offered when it last ran, if that is on record. Starts nothing. */
function pinnedOffer({ config, store, offerOf }: Server): Offer | undefined {
  const approved = store.consent.require(config);
  const last = approved.entry.pinTools ? store.pins.compare()?.live : undefined;
  return last && offerOf(approved, last);
}

function soon(work: Promise<unknown>): Promise<unknown> {
  return Promise.race([work, sleep(FIRST_LISTING_MS, undefined, { ref: false })]);
}
