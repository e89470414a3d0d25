/** One running server's way to the network gate. It also notes what the server was refused, for advice. */

import type { Dialer } from "../../net/dial.js";
import type { Gatekeeper } from "../../net/sandbox/broker.js";
import type { LookUp } from "../../net/sandbox/name-server.js";
import type { Connect } from "../../net/tcp.js";
import { matchesHost, parseHostRule, ruleFor } from "../../policy/network.js";
import type { Approved } from "../approval/approved.js";
import type { Proposal } from "../approval/proposal.js";
import type { Reporter } from "../reporter.js";
import type { Endpoint, NetworkParts, Refusal } from "./network-gate.js";
import { hostAskedAbout, NetworkGate } from "./network-gate.js";

export interface Blocked extends Endpoint {
  readonly rule: string;
  /** The `network` rule that would admit it, where one would. */
  readonly cure: string | undefined;
  readonly at: number;
}

const MOST_REMEMBERED = 32;
const CONNECTION_FOLLOWS_MS = 2_000;

export class ServerNetwork implements Gatekeeper {
  /** The latest refusal of each destination. */
  blocked: readonly Blocked[] = [];
  readonly #gate: NetworkGate;
  readonly #proposal: Proposal;
  readonly #reporter: Reporter;
  readonly #dial: Dialer;
  /** Names that were looked up, and that no connection has followed yet. */
  readonly #lookups = new Set<string>();

  constructor(approved: Approved, { router, reporter }: NetworkParts, dial: Dialer) {
    this.#gate = new NetworkGate(approved, "network", { router, reporter });
    this.#proposal = approved.proposal;
    this.#reporter = reporter;
    this.#dial = dial;
  }

  async open(host: string, port: number): Promise<Connect | undefined> {
    this.#lookups.delete(host);
    const { connect, refusal } = await this.#gate.open({ host, port }, this.#proposal.permissions.network, this.#dial);
    if (refusal) this.#note(refusal);
    return connect;
  }

  refused(host: string, port: number, rule: string): void {
    this.#note(this.#gate.refuse({ host, port, rule }));
  }

  lookedUp(host: string): void {
    if (this.#lookups.has(host) || this.#lookups.size >= MOST_REMEMBERED) return;
    this.#lookups.add(host);
    setTimeout(() => this.#settleLookup(host), CONNECTION_FOLLOWS_MS).unref();
  }

  readonly lookUp: LookUp = async (name, type) => {
    const records = await this.#gate.lookUp(name, type, this.#proposal.permissions.network);
    if (!records) this.lookedUp(hostAskedAbout(name, type));
    return records ?? [];
  };

  admitInbound(port: number): void {
    this.#gate.admitInbound(port);
  }

  close(): void {
    for (const host of [...this.#lookups]) this.#settleLookup(host);
    this.#gate.close();
  }

  #note({ host, port, rule, grantable }: Refusal): void {
    const wanted = grantable && ruleFor(grantable, port);
    const cure = wanted && parseHostRule(wanted) && this.#reporter.canName(wanted) ? wanted : undefined;
    const others = this.blocked.filter((each) => each.host !== host || each.port !== port);
    this.blocked = [...others.slice(1 - MOST_REMEMBERED), { host, port, rule, cure, at: Date.now() }];
    if (cure && !this.#gate.isClosed) this.#reporter.refused(this.#proposal, { key: "network", value: cure });
  }

  /** A name that no connection follows is worth a record too. No grant would change that, so it gets no advice. */
  #settleLookup(host: string): void {
    const listed = this.#proposal.permissions.network.granted.some((rule) => matchesHost(rule, host));
    if (this.#lookups.delete(host) && !listed) this.#gate.refuse({ host, rule: "unlisted host or port" });
  }
}
