/** The tools that `serve` offers: pinned ones with nothing started, live ones once a server runs. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Tool } from "@modelcontextprotocol/server";
import { asGateError } from "../../errors.js";
import type { ToolReference } from "../../gateway/api.js";
import { publicError } from "../../gateway/diagnostics.js";
import type { GatewayCore } from "../../gateway/gateway.js";
import type { Offer } from "../../gateway/offer.js";
import type { Server } from "../../gateway/server.js";
import { requireApproval } from "../../gateway/start.js";
import { stampOf } from "../../state/document.js";

export interface Selection {
  /** Empty for all of them. */
  readonly ids: readonly string[];
  readonly bareNames: boolean;
  log(message: string): void;
}

/** A first install can take longer than a host waits. Its tools then follow with `list_changed`. */
const FIRST_LISTING_MS = 20_000;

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
    this.#firstStarts.clear();
    this.#pinned.clear();
    for (const server of this.#servers()) {
      try {
        server.reoffer();
      } catch (error) {
        // With its pins unreadable, none of its tools is known to be unchanged.
        if (server.running) server.degrade(server.running, error);
      }
    }
    return true;
  }

  /** A server that has never been listed has no pins to answer from, so it is started once. */
  async listUnpinned(): Promise<void> {
    for (const server of this.#servers()) {
      if (this.#firstStarts.has(server) || this.#offerOf(server) !== "unlisted") continue;
      this.#firstStarts.set(
        server,
        server.start().catch(() => {}),
      );
    }
    await Promise.race([Promise.all(this.#firstStarts.values()), sleep(FIRST_LISTING_MS, undefined, { ref: false })]);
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
    if (!this.#servers().some(({ running }) => running?.offer.find(reference))) await this.refresh();
    const server = this.#core.fleet.ownerOf(reference);
    if (!this.#servers().includes(server)) return undefined;
    // Here only a revoke or a reload stops a server, and the call's own checks deal with those.
    if (server.state === "stopped") await server.start().catch(() => {});
    return reference;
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
    try {
      const offer = server.running?.offer ?? this.#pinned.get(server) ?? server.pinnedOffer(requireApproval(server));
      if (offer && !server.running) this.#pinned.set(server, offer);
      if (!offer && server.lastError && this.#firstStarts.has(server)) throw server.lastError;
      this.#absences.delete(server.id);
      return offer ?? "unlisted";
    } catch (thrown) {
      if (server.config.entry?.enabled === false) return "absent";
      const { message, hint } = publicError(this.#core.context.redactor, thrown);
      if (this.#absences.get(server.id) !== message)
        this.#selection.log(`${server.id} is not offered: ${message} ${hint}`);
      this.#absences.set(server.id, message);
      return "absent";
    }
  }

  #currentStamps(): string {
    const files = this.#servers().flatMap(({ records, vault }) => [
      records.consent.path,
      records.pins.path,
      vault.note.path,
    ]);
    return [this.#core.context.configFile, ...files].map(stampOf).join();
  }
}
