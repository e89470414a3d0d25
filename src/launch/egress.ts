/** The connection path of a sandboxed server: decide, ask, resolve, check the address, record, dial. */
import { setMaxListeners } from "node:events";
import type { Approved } from "../consent/consent.js";
import type { Gatekeeper } from "../net/broker.js";
import type { Connect } from "../net/dial.js";
import type { Decision } from "../policy/calls.js";
import { admitsAddress, decideConnection, matchesHost, PRIVATE_RULE, ruleFor } from "../policy/network.js";
import type { Blocked } from "../words/advice.js";
import { networkPrompt } from "../words/prompts.js";
import { type Attempted, ConnectionLog } from "./connection-log.js";
import type { Using } from "./route.js";

export type EgressParts = Using<"store" | "audience" | "recorder" | "dial">;

const MOST_REMEMBERED = 32;
/** Clients retry at once, and one "no" should cover that. */
const NO_LASTS_MS = 5_000;
const CONNECTION_FOLLOWS_MS = 2_000;

export class Egress implements Gatekeeper {
  readonly #parts: EgressParts;
  readonly #approved: Approved;
  readonly #log: ConnectionLog;
  readonly #closing = new AbortController();
  readonly #questions = new Map<string, Promise<Decision>>();
  readonly #lookups = new Map<string, Blocked>();
  #blocked: Blocked[] = [];

  constructor(parts: EgressParts, approved: Approved) {
    this.#parts = parts;
    this.#approved = approved;
    // Every waiting prompt listens to it, and Node would print a warning.
    setMaxListeners(0, this.#closing.signal);
    this.#log = new ConnectionLog(parts.recorder);
  }

  async open(host: string, port: number): Promise<Connect | undefined> {
    const { network } = this.#approved.permissions;
    this.#lookups.delete(host);
    const { verdict, rule } = decideConnection(network, host, port);
    const { allowed, by }: Decision =
      verdict === "ask" ? await this.#ask(host, port) : { allowed: verdict === "allow", by: "policy" };
    if (!allowed) return void this.refused(host, port, rule, by);
    if (!this.#parts.store.consent.stillCovers(this.#approved)) return void this.refused(host, port, "not approved");

    const record = (): void => this.#log.record({ host, port, decision: "allow", rule, by });
    const connect = await this.#parts
      .dial(host, port, (address) => admitsAddress(network, host, port, address))
      .catch((error) => {
        // The lookup has left the machine, and that is worth a record.
        record();
        throw error;
      });
    if (!connect) return void this.refused(host, port, PRIVATE_RULE);
    record();
    return connect;
  }

  refused(host: string, port: number | undefined, rule: string, by: Attempted["by"] = "policy"): void {
    this.#blocked = [...this.#blocked.slice(1 - MOST_REMEMBERED), { host, port, rule, at: Date.now() }];
    if (!this.#closing.signal.aborted) this.#log.record({ host, port, decision: "deny", rule, by });
  }

  lookedUp(host: string): void {
    if (this.#lookups.has(host) || this.#lookups.size >= MOST_REMEMBERED) return;
    this.#lookups.set(host, { host, port: undefined, rule: "unlisted host or port", at: Date.now() });
    setTimeout(() => this.#settleLookup(host), CONNECTION_FOLLOWS_MS).unref();
  }

  blockedSince(time: number): Blocked[] {
    return [...this.#lookups.values(), ...this.#blocked].filter(({ at }) => at >= time);
  }

  close(): void {
    for (const host of [...this.#lookups.keys()]) this.#settleLookup(host);
    this.#closing.abort();
    this.#log.flush();
  }

  #settleLookup(host: string): void {
    const lookup = this.#lookups.get(host);
    this.#lookups.delete(host);
    const listed = this.#approved.permissions.network.granted.some((rule) => matchesHost(rule, host));
    if (lookup && !listed) this.refused(host, undefined, lookup.rule);
  }

  /** Connections that wait for the same host share one question. */
  #ask(host: string, port: number): Promise<Decision> {
    const { store, audience } = this.#parts;
    const question = `network ${ruleFor(host, port)}`;
    const memory = store.consent.memoryOf(question, this.#approved);
    const known = this.#questions.get(question) ?? memory.recall();
    if (known) return Promise.resolve(known);

    const request = networkPrompt(this.#approved, host, port, this.#closing.signal);
    const asked = audience.ask(request, memory).catch((): Decision => ({ allowed: false, by: "nobody" }));
    this.#questions.set(question, asked);
    void asked.then(({ allowed, by }) => {
      if (!allowed && by === "user") setTimeout(() => this.#questions.delete(question), NO_LASTS_MS).unref();
      else this.#questions.delete(question);
    });
    return asked;
  }
}
