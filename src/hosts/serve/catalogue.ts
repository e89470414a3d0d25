/** What `serve` offers: from the pins with nothing started, and live once a server runs. */

import type { Implementation, Prompt, ServerCapabilities, Tool } from "@modelcontextprotocol/server";
import { stampOf } from "../../base/document.js";
import { asGateError, attempt, GateError } from "../../base/errors.js";
import { VERSION } from "../../base/version.js";
import type { Offer, Wanted } from "../../gate/call/offer.js";
import type { ServerWith } from "../../gate/servers/server.js";
import type { Capabilities, TemplateDefinition } from "../../policy/pins.js";
import { counted } from "../../redact/layout.js";
import type { FullGateway } from "../gateway.js";
import { type LastStart, lastStartOf, type Starter } from "../live/last-start.js";
import type { ServedHost } from "./known-host.js";

export interface Selection {
  /** Empty for all of them. */
  readonly ids: readonly string[];
  readonly bareNames: boolean;
  readonly host: ServedHost;
  log(message: string): void;
}

/** A server that installs or stays silent must not hold up the others. Its tools follow with `list_changed`. */
const FIRST_LISTING_MS = 2_500;
/** A server alone holds up nobody, and is waited for nearly as long as the least patient host would. */
const ONLY_START_MS = 20_000;

type Served = Starter & ServerWith<"id" | "approvals" | "watched" | "pinnedOffer">;

/** What is known of a server without starting it. */
interface OnRecord {
  readonly offer: Offer | undefined;
  /** Absent if it must run before it can be offered. */
  readonly lastStart: LastStart | undefined;
}

export class Catalogue {
  readonly #gateway: FullGateway;
  readonly #selection: Selection;
  readonly #firstStarts = new Map<Served, Promise<unknown>>();
  /** How a server's files stood when its first start had failed. The start may have written them itself. */
  readonly #stampsAtFailure = new Map<Served, string>();
  readonly #records = new Map<Served, OnRecord>();
  readonly #absences = new Map<string, string>();
  #stamps: string;

  constructor(gateway: FullGateway, selection: Selection) {
    this.#gateway = gateway;
    this.#selection = selection;
    this.#stamps = this.stamp;
  }

  /** The one server that was named, if that is how `serve` was started. */
  get only(): string | undefined {
    const { ids } = this.#selection;
    return ids.length === 1 ? ids[0] : undefined;
  }

  get isBare(): boolean {
    return this.#selection.bareNames;
  }

  /** Whether no server is still to say what it offers. */
  get isComplete(): boolean {
    return !this.#servers().some((server) => this.#offerOf(server) === "unlisted");
  }

  includes(id: string): boolean {
    return this.#servers().some((server) => server.id === id);
  }

  /** The files by which another process changes what is offered. */
  get watched(): string[] {
    return this.#filesOf(this.#servers());
  }

  /** Changes when one of those files does. */
  get stamp(): string {
    return this.#stampsOf(this.#servers());
  }

  /** A server alone stands in the host's eyes for `serve` itself, so it must be known to start. Throws if it cannot. */
  async startOnly(): Promise<void> {
    const { only } = this;
    if (only === undefined) return;
    const known = this.refresh().then(async () => {
      const server = this.#gateway.fleet.get(only);
      if (!attempt(() => this.#recordOf(server).lastStart)) await this.#gateway.start(only);
    });
    await soon(known, ONLY_START_MS);
  }

  /** Takes up an approval, grant, revocation or login from another terminal. Returns whether there was any. */
  async refresh(): Promise<boolean> {
    const stamps = this.stamp;
    if (stamps === this.#stamps) return false;
    this.#stamps = stamps;
    const reloaded = this.#gateway.reload().catch((error) => this.#selection.log(asGateError(error).message));
    // Before the restarts are waited for, so that a slow one keeps no revoked tool listed.
    this.#records.clear();
    await reloaded;
    for (const server of this.#servers()) {
      const isNews = this.#stampsAtFailure.get(server) !== this.#stampsOf([server]);
      if (isNews && server.supervisor.state !== "starting") this.#firstStarts.delete(server);
      server.supervisor.session?.reoffer();
    }
    return true;
  }

  /** Answers with what is ready soon. A server that cannot wait for its first call is started, once. */
  async settle(): Promise<void> {
    const waitMs = Math.max(FIRST_LISTING_MS, this.#selection.host.patienceMs);
    const listed = this.refresh().then(() => {
      for (const server of this.#servers()) {
        if (this.#firstStarts.has(server) || server.supervisor.session || this.#offerOf(server) === "absent") continue;
        const { lastStart } = this.#recordOf(server);
        if (lastStart && !lastStart.isSlow) continue;
        const started = server.supervisor
          .start()
          .catch(() => this.#stampsAtFailure.set(server, this.#stampsOf([server])));
        // A slow one only gets a head start on its first call.
        this.#firstStarts.set(server, lastStart ? Promise.resolve() : soon(started, waitMs));
      }
      return Promise.all(this.#firstStarts.values());
    });
    await soon(listed, waitMs);
  }

  tools(): Tool[] {
    const { host } = this.#selection;
    return this.#offers().flatMap(([, offer]) =>
      offer.tools.map((each) => ({
        ...(offer.find(each)?.definition as Tool),
        name: this.isBare ? each.tool : host.nameOf(each),
        annotations: host.hintsOf(each),
      })),
    );
  }

  prompts(): Prompt[] {
    return this.#offers().flatMap(([, offer]) =>
      offer.prompts.map(
        ({ server: _server, prompt, ...rest }) => (this.isBare ? { ...rest, name: prompt } : rest) as Prompt,
      ),
    );
  }

  templates(): [server: string, template: TemplateDefinition][] {
    return this.#offers().flatMap(([id, { templates }]) => templates.map((each): [string, typeof each] => [id, each]));
  }

  offering(capability: keyof Capabilities): string[] {
    return this.#offers().flatMap(([id, { capabilities }]) => (capabilities?.[capability] ? id : []));
  }

  running(): [id: string, offer: Offer][] {
    return this.#offers().filter(([id]) => this.#gateway.fleet.get(id).supervisor.session);
  }

  /** A host is told once, so where a server is unknown or more may come, it is told all but tasks. */
  capabilities(): ServerCapabilities {
    const known = this.#offers().flatMap(([, { capabilities }]) => capabilities ?? []);
    const open = known.length !== this.#selection.ids.length || known.length === 0;
    const any = (has: (each: Capabilities) => unknown): boolean => open || known.some(has);
    const tasks = known.flatMap((each) => each.tasks ?? []);
    return {
      tools: { listChanged: true },
      ...(any((each) => each.prompts) && { prompts: { listChanged: true } }),
      ...(any((each) => each.resources) && {
        resources: { listChanged: true, ...(any((each) => each.resources?.subscribe) && { subscribe: true }) },
      }),
      ...(any((each) => each.completions) && { completions: {} }),
      ...(any((each) => each.logging) && { logging: {} }),
      ...(tasks.length > 0 && { tasks: Object.assign({ requests: { tools: { call: {} } } }, ...tasks) }),
    };
  }

  /** A host keeps its approvals by this name, so a server that stands alone under its own names keeps its own. */
  identity(): Implementation {
    const [server] = this.#servers();
    if (!this.isBare || !server) return { name: "soba-gate", version: VERSION };
    const { session } = server.supervisor;
    const info = session ? session.connection.serverInfo : attempt(() => this.#recordOf(server).lastStart?.serverInfo);
    return server.sanitizer.data(info) ?? { name: server.id, version: VERSION };
  }

  instructions(): string | undefined {
    const own = this.#offers().flatMap(([id, { instructions }]) =>
      !instructions ? [] : this.isBare ? instructions : `From the server "${id}":\n${instructions}`,
    );
    const { spelling } = this.#gateway.project;
    const absent = [...this.#absences.keys()].map(
      (id) => `The server "${id}" is not available. To see why, the user can run: ${spelling({ line: "status" })}`,
    );
    const withheld = this.#offers().flatMap(([id, { withheldTools }]) =>
      withheldTools === 0
        ? []
        : `soba-gate withholds ${counted(withheldTools, "new or changed tool")} of the server "${id}". To review that, the user can run: ${spelling({ line: `approve ${id}` })}`,
    );
    return [...absent, ...withheld, ...own].join("\n\n") || undefined;
  }

  /** The server that a name belongs to, if that is one of ours. */
  async locate(kind: "tool" | "prompt", shown: string): Promise<{ server: string; about: Wanted }> {
    const name = kind === "tool" && !this.isBare ? this.#ourNameFor(shown) : shown;
    const about = { kind, by: this.isBare ? "own" : "name", key: name } as const;
    const offering = this.#servers().find(({ supervisor }) => supervisor.session?.offer.lookUp(about));
    if (offering) return { server: offering.id, about };
    await soon(this.refresh());
    const owner = (): string =>
      kind === "tool" ? this.#gateway.fleet.ownerOf(name).id : this.#gateway.ownerOfPrompt(name);
    const server = this.isBare ? (this.only as string) : owner();
    if (this.includes(server)) return { server, about };
    throw new GateError(`unknown_${kind}`, `There is no ${kind} "${name}".`, `List the ${kind}s again.`);
  }

  complain(id: string, thrown: unknown): undefined {
    const { message, hint } = this.#gateway.sanitizer.error(thrown);
    this.#selection.log(`${id}: ${message} ${hint}`);
  }

  #ourNameFor(shown: string): string {
    const { host } = this.#selection;
    if (!host.renames) return shown;
    const tools = this.#offers().flatMap(([, offer]) => offer.tools);
    return tools.find((tool) => host.nameOf(tool) === shown)?.name ?? host.wholeName(shown);
  }

  #servers(): Served[] {
    const { ids } = this.#selection;
    return this.#gateway.fleet.servers.filter(({ id }) => ids.length === 0 || ids.includes(id));
  }

  #offers(): [id: string, offer: Offer][] {
    return this.#servers().flatMap((server) => {
      const offer = this.#offerOf(server);
      return typeof offer === "string" ? [] : [[server.id, offer]];
    });
  }

  #offerOf(server: Served): Offer | "unlisted" | "absent" {
    const { session, lastError } = server.supervisor;
    try {
      // Its start has changed what is on record.
      if (session) for (const notes of [this.#records, this.#firstStarts]) notes.delete(server);
      const offer = session?.offer ?? this.#recordOf(server).offer;
      if (!session && lastError && this.#firstStarts.has(server) && !this.#recordOf(server).lastStart) throw lastError;
      this.#absences.delete(server.id);
      return offer ?? "unlisted";
    } catch (thrown) {
      if (server.config.entry?.enabled === false) return "absent";
      const { message, hint } = server.sanitizer.error(thrown);
      if (this.#absences.get(server.id) !== message)
        this.#selection.log(`${server.id} is not offered: ${message} ${hint}`);
      this.#absences.set(server.id, message);
      return "absent";
    }
  }

  /** Throws unless the server may run. */
  #recordOf(server: Served): OnRecord {
    let record = this.#records.get(server);
    if (!record) {
      const granted = server.approvals.require(server.config);
      const offer = server.pinnedOffer(granted);
      // Pins that have no capabilities do not say what a server has besides tools.
      record = { offer, lastStart: offer?.capabilities && lastStartOf(server, granted.proposal) };
      this.#records.set(server, record);
    }
    return record;
  }

  #filesOf(servers: readonly Served[]): string[] {
    return [...new Set([this.#gateway.project.configFile, ...servers.flatMap(({ watched }) => watched)])];
  }

  #stampsOf(servers: readonly Served[]): string {
    return this.#filesOf(servers).map(stampOf).join();
  }
}

/** Gives undefined if the work takes longer. */
export function soon<T>(work: Promise<T>, ms = FIRST_LISTING_MS): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => resolve(undefined), ms).unref();
    // A timer that is left would wake an idle gateway.
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
