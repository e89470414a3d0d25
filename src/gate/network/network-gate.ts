/** The connection path of a sandboxed server: decide, ask, resolve, check the address, record, dial. */
import { setMaxListeners } from "node:events";
import type { Connect } from "../../net/dial.js";
import type { Gatekeeper } from "../../net/sandbox/broker.js";
import type { Decision } from "../../policy/calls.js";
import {
  admitsAddress,
  decideConnection,
  matchesHost,
  PRIVATE_RULE,
  parseHostRule,
  ruleFor,
} from "../../policy/network.js";
import type { Approved } from "../approval/approvals.js";
import { networkPrompt } from "../prompts/wording.js";
import type { Using } from "../start/connector.js";
import { type Attempted, ConnectionLog } from "./connection-log.js";

export type EgressParts = Using<"store" | "audience" | "recorder" | "sanitizer" | "dial">;

export interface Blocked {
  readonly host: string;
  readonly port: number;
  readonly rule: string;
  /** The `network` rule that would admit it, where one would. */
  readonly cure: string | undefined;
  readonly at: number;
}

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
  readonly #lookups = new Set<string>();
  /** The latest refusal of each destination. */
  blocked: readonly Blocked[] = [];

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
    if (!allowed) return void this.#block({ host, port, rule, by }, ruleFor(host, port));
    if (!this.#parts.store.consent.stillCovers(this.#approved)) return void this.refused(host, port, "not approved");

    const record = (): void => this.#log.record({ host, port, decision: "allow", rule, by });
    let turnedDown = host;
    const admits = (address: string): boolean => {
      const admitted = admitsAddress(network, host, port, address);
      if (!admitted) turnedDown = address;
      return admitted;
    };
    const connect = await this.#parts.dial(host, port, admits).catch((error) => {
      // The lookup has left the machine, and that is worth a record.
      record();
      throw error;
    });
    if (!connect) return void this.#block({ host, port, rule: PRIVATE_RULE, by: "policy" }, ruleFor(turnedDown, port));
    record();
    return connect;
  }

  refused(host: string, port: number, rule: string): void {
    this.#block({ host, port, rule, by: "policy" });
  }

  lookedUp(host: string): void {
    if (this.#lookups.has(host) || this.#lookups.size >= MOST_REMEMBERED) return;
    this.#lookups.add(host);
    setTimeout(() => this.#settleLookup(host), CONNECTION_FOLLOWS_MS).unref();
  }

  close(): void {
    for (const host of [...this.#lookups]) this.#settleLookup(host);
    this.#closing.abort();
    this.#log.flush();
  }

  #block(attempt: Omit<Attempted, "decision"> & { port: number }, rule?: string): void {
    const { store, sanitizer } = this.#parts;
    const { host, port } = attempt;
    // A server can spell a secret as a name, which must not be stored or written into the config.
    const cure = rule && sanitizer.diagnostic(rule) === rule && parseHostRule(rule) ? rule : undefined;
    const others = this.blocked.filter((each) => each.host !== host || each.port !== port);
    this.blocked = [...others.slice(1 - MOST_REMEMBERED), { host, port, rule: attempt.rule, cure, at: Date.now() }];
    if (this.#closing.signal.aborted) return;
    this.#log.record({ ...attempt, decision: "deny" });
    if (cure) store.refusals.remember(this.#approved, { key: "network", value: cure });
  }

  /** A name that no connection follows is worth a record too. No grant would change that, so it gets no advice. */
  #settleLookup(host: string): void {
    const listed = this.#approved.permissions.network.granted.some((rule) => matchesHost(rule, host));
    if (this.#lookups.delete(host) && !listed && !this.#closing.signal.aborted)
      this.#log.record({ host, port: undefined, decision: "deny", rule: "unlisted host or port", by: "policy" });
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
