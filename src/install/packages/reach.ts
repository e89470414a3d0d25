/**
 * Which hosts one install may reach.
 *
 * No host is built in. First the user's own package manager asks its registry about the one package; the hosts that it
 * reaches then, and those in the user's settings, are the registry's. Any other needs the user's consent, and is never
 * open while the registry's credentials are at hand.
 */

import { type Dialer, systemDialer } from "../../net/dial.js";
import type { Gatekeeper } from "../../net/sandbox/broker.js";
import type { Decision } from "../../policy/calls.js";
import {
  admitsAddress,
  admitsConnection,
  authorityOf,
  forbiddenBy,
  type HostRule,
  type NetworkPolicy,
  parseHostRule,
  type Reach,
} from "../../policy/network.js";
import type { RegistrySettings } from "./settings.js";

export interface Endpoint {
  readonly host: string;
  readonly port: number;
}

export interface Tried extends Endpoint {
  readonly allowed: boolean;
}

/** What the user allows an install besides its registry. */
export interface OtherHosts {
  readonly policy: NetworkPolicy;
  /** Without asking. */
  allows(endpoint: Endpoint): boolean;
  /** It asks at most once for each. */
  decide(endpoint: Endpoint): Promise<Decision>;
  record(endpoint: Endpoint, decision: Decision, ceiling?: string): void;
  /** The advice that would open those that were refused. */
  advise(tried: readonly Tried[]): string | undefined;
}

export type Stage = "survey" | "with credentials" | "without credentials";

const MOST_OTHER_HOSTS = 100;
const BY_POLICY = (allowed: boolean): Decision => ({ allowed, by: "policy" });

export class InstallReach {
  /** The other hosts that it tried while a grant could have opened them. */
  readonly tried = new Map<string, Tried>();
  /** Those that no grant opens, each with the reason. */
  readonly barred = new Set<string>();
  readonly #others: OtherHosts;
  readonly #dial: Dialer;
  readonly #registry: HostRule[];
  readonly #sources: HostRule[];
  readonly #named: Reach;

  constructor(settings: RegistrySettings, sourceHosts: readonly string[], others: OtherHosts) {
    this.#others = others;
    this.#dial = systemDialer(settings.networkEnv);
    this.#registry = rulesFor(settings.urls);
    this.#sources = rulesFor(sourceHosts.map((host) => `https://${host}`));
    // A company's registry and its file store are often at private addresses. A link-local one must be named.
    this.#named = { granted: [...this.#registry, ...this.#sources], zones: ["private", "loopback"] };
  }

  learn(urls: readonly string[]): void {
    this.#registry.push(...rulesFor(urls));
  }

  gate(stage: Stage): Gatekeeper {
    return {
      lookedUp: () => {},
      refused: (host, port) => void this.#bar({ host, port }),
      open: async (host, port) => {
        const endpoint = { host, port };
        const among = (rules: readonly HostRule[]): boolean => rules.some((rule) => admitsConnection(rule, host, port));
        if (stage === "survey" && !among(this.#registry)) this.#registry.push({ host, wildcard: false, ports: [port] });
        const ceiling = among(this.#registry) ? undefined : forbiddenBy(this.#others.policy.ceilings, host, port);
        if (ceiling) return this.#bar(endpoint, ceiling);
        if (among(this.#registry) || among(this.#sources)) return this.#connect(endpoint, this.#named, BY_POLICY(true));

        const authority = authorityOf(host, port);
        const crowded = this.tried.size >= MOST_OTHER_HOSTS && !this.tried.has(authority);
        if (stage === "with credentials" || crowded) return this.#bar(endpoint);
        // Noted first: the script may give up while the user is still being asked.
        if (!this.tried.has(authority)) this.tried.set(authority, { host, port, allowed: false });
        const decision = await this.#others.decide(endpoint);
        this.tried.set(authority, { host, port, allowed: decision.allowed });
        if (decision.allowed) return this.#connect(endpoint, this.#others.policy, decision);
        return void this.#others.record(endpoint, decision);
      },
    };
  }

  async #connect(endpoint: Endpoint, reach: Reach, decision: Decision): ReturnType<Dialer> {
    const { host, port } = endpoint;
    const connect = await this.#dial(host, port, (address) => admitsAddress(reach, host, port, address)).catch(
      (error) => {
        this.#others.record(endpoint, decision);
        throw error;
      },
    );
    if (!connect) return this.#bar(endpoint);
    this.#others.record(endpoint, decision);
    return connect;
  }

  #bar(endpoint: Endpoint, ceiling?: string): undefined {
    if (this.barred.size < MOST_OTHER_HOSTS)
      this.barred.add(authorityOf(endpoint.host, endpoint.port) + (ceiling ? ` (${ceiling})` : ""));
    this.#others.record(endpoint, BY_POLICY(false), ceiling);
  }
}

function rulesFor(urls: readonly string[]): HostRule[] {
  return urls.flatMap((url) => (URL.canParse(url) && parseHostRule(new URL(url).host)) || []);
}
