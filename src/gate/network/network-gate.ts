/**
 * The connection path: decide, ask, check the lease, resolve, check the address, record. The broker then dials. Every connection and
 * lookup that leaves a sandbox takes it, whether a server, an install or a pull makes it. They differ only in the
 * `NetworkPolicy` that they bring.
 */

import dns from "node:dns/promises";
import { setMaxListeners } from "node:events";
import type { Dialer } from "../../net/dial.js";
import type { NameRecord } from "../../net/sandbox/name-server.js";
import type { Connect } from "../../net/tcp.js";
import type { Decision } from "../../policy/calls.js";
import type { NetworkPolicy } from "../../policy/network.js";
import {
  admitsAddress,
  decideConnection,
  matchesHost,
  PRIVATE_RULE,
  ruleFor,
  WEB_PORTS,
} from "../../policy/network.js";
import type { Approved } from "../approval/approved.js";
import type { PromptRouter } from "../prompts/router.js";
import { installPrompt, networkPrompt } from "../prompts/wording.js";
import type { Reporter } from "../reporter.js";
import { ConnectionLog } from "./connection-log.js";

export interface Endpoint {
  readonly host: string;
  readonly port: number;
}

/** Whose connections they are. It also starts the key under which an answer is remembered. */
export type Purpose = "network" | "install";

export interface Refusal extends Endpoint {
  readonly rule: string;
  readonly byCeiling?: boolean;
  /** The host or address that a grant would have to name, where one would help. */
  readonly grantable?: string;
}

export type Opened = { readonly connect: Connect; refusal?: never } | { readonly refusal: Refusal; connect?: never };

export interface NetworkParts {
  readonly router: PromptRouter;
  readonly reporter: Reporter;
}

/** Clients retry at once, and one "no" should cover that. */
const NO_LASTS_MS = 5_000;
const TTL_SECONDS = 60;
const NOBODY: Decision = { allowed: false, by: "nobody" };
const SERVICE_PREFIX = /^_[a-z0-9-]{1,15}\._(tcp|udp)\./;

export class NetworkGate {
  readonly #approved: Approved;
  readonly #purpose: Purpose;
  readonly #router: PromptRouter;
  readonly #reporter: Reporter;
  readonly #log: ConnectionLog;
  readonly #closing = new AbortController();
  readonly #questions = new Map<string, Promise<Decision>>();

  constructor(approved: Approved, purpose: Purpose, { router, reporter }: NetworkParts) {
    this.#approved = approved;
    this.#purpose = purpose;
    this.#router = router;
    this.#reporter = reporter;
    this.#log = new ConnectionLog(reporter, purpose === "install");
    // Every waiting prompt listens to it, and Node would print a warning.
    setMaxListeners(0, this.#closing.signal);
  }

  get isClosed(): boolean {
    return this.#closing.signal.aborted;
  }

  async open(endpoint: Endpoint, policy: NetworkPolicy, dial: Dialer): Promise<Opened> {
    const { host, port } = endpoint;
    const ruling = decideConnection(policy, host, port);
    const { byCeiling } = ruling;
    const rule = this.#purpose === "install" && !byCeiling ? "install" : ruling.rule;
    const { allowed, by } = await this.decide(endpoint, policy);
    if (!allowed) return { refusal: this.refuse({ host, port, rule, byCeiling, grantable: host }, by) };
    if (!this.#approved.holds()) return { refusal: this.refuse({ host, port, rule: "not approved" }) };

    // A lookup leaves the machine too.
    this.#reporter.checkLog();
    const record = (): void => this.#log.record({ host, port, decision: "allow", rule, by });
    let turnedDown = host;
    const admits = (address: string): boolean => {
      const admitted = admitsAddress(policy, host, port, address);
      if (!admitted) turnedDown = address;
      return admitted;
    };
    const connect = await dial(host, port, admits).catch((error) => {
      // The lookup has left the machine, and that is worth a record.
      record();
      this.#log.unreached(endpoint);
      throw error;
    });
    if (!connect) return { refusal: this.refuse({ host, port, rule: PRIVATE_RULE, grantable: turnedDown }) };
    if (!this.#approved.holds()) return { refusal: this.refuse({ host, port, rule: "not approved" }) };
    record();
    return { connect: this.#log.metered(endpoint, connect) };
  }

  /** What the policy says, or else the user. */
  async decide(endpoint: Endpoint, policy: NetworkPolicy): Promise<Decision> {
    const { verdict } = decideConnection(policy, endpoint.host, endpoint.port);
    return verdict === "ask" ? this.#ask(endpoint) : { allowed: verdict === "allow", by: "policy" };
  }

  allowsUnasked(endpoint: Endpoint, policy: NetworkPolicy): boolean {
    const { verdict } = decideConnection(policy, endpoint.host, endpoint.port);
    if (verdict !== "ask") return verdict === "allow";
    return this.#approved.memoryOf(this.#questionAbout(endpoint)).recall() !== undefined;
  }

  /** SRV and TXT records. The question leaves this machine, so only a name that is allowed unasked gets any. */
  async lookUp(name: string, type: "SRV" | "TXT", policy: NetworkPolicy): Promise<NameRecord[] | undefined> {
    const host = hostAskedAbout(name, type);
    const ports = [
      ...policy.granted.filter((rule) => matchesHost(rule, host)).flatMap((rule) => rule.ports),
      ...WEB_PORTS,
    ];
    const grant = ports.map((port) => decideConnection(policy, host, port)).find(({ verdict }) => verdict === "allow");
    if (!grant || !this.#approved.holds()) return undefined;
    this.#log.record({ host: name, decision: "allow", rule: grant.rule, by: "policy" });
    if (type === "TXT") return (await dns.resolveTxt(name)).map((data) => ({ type, name, ttl: TTL_SECONDS, data }));
    const services = await dns.resolveSrv(name);
    return services.map(({ name: target, ...rest }) => ({ type, name, ttl: TTL_SECONDS, data: { target, ...rest } }));
  }

  /** A connection from this machine to a port that `listen` grants. If this throws, it is not carried. */
  admitInbound(port: number): void {
    this.#approved.check();
    this.#log.record({ host: "localhost", port, decision: "allow", rule: `listen ${port}`, by: "policy" });
  }

  /** Records a refusal. It has no port if only a lookup was seen. */
  refuse<R extends Pick<Refusal, "host" | "rule"> & Partial<Refusal>>(refusal: R, by: Decision["by"] = "policy"): R {
    const { host, port, rule } = refusal;
    if (!this.isClosed) this.#log.record({ host, port, decision: "deny", rule, by });
    return refusal;
  }

  close(): void {
    this.#closing.abort();
    this.#log.close();
  }

  /** Connections that wait for the same host share one question. An install gets one answer for all of its steps. */
  #ask(endpoint: Endpoint): Promise<Decision> {
    const question = this.#questionAbout(endpoint);
    const memory = this.#approved.memoryOf(question);
    const known = this.#questions.get(question) ?? memory.recall();
    if (known) return Promise.resolve(known);

    const prompt = this.#purpose === "install" ? installPrompt : networkPrompt;
    const request = prompt(this.#approved.proposal, endpoint.host, endpoint.port, this.#closing.signal);
    const asked = this.#router.ask(request, memory).catch(() => NOBODY);
    this.#questions.set(question, asked);
    if (this.#purpose === "install") return asked;
    void asked.then(({ allowed, by }) => {
      if (!allowed && by === "user") setTimeout(() => this.#questions.delete(question), NO_LASTS_MS).unref();
      else this.#questions.delete(question);
    });
    return asked;
  }

  #questionAbout({ host, port }: Endpoint): string {
    return `${this.#purpose} ${ruleFor(host, port)}`;
  }
}

/** `_xmpp._tcp.example.com` is a question about `example.com`. */
export function hostAskedAbout(name: string, type: "SRV" | "TXT"): string {
  return type === "SRV" ? name.replace(SERVICE_PREFIX, "") : name;
}
