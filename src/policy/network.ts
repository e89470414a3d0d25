/**
 * Which connections a server may open. A host here is lower-case ASCII, with no brackets and no final dot.
 *
 * A local or private address is reached only through a rule that names its host exactly: never through a
 * wildcard, a prompt or "any public host", since whoever controls a name can point it anywhere.
 */
import type { Verdict } from "../config/entry.js";
import { isAddress, looksPrivate } from "./addresses.js";

export interface HostRule {
  readonly host: string;
  /** `*.host`: every name below `host`, and not `host` itself. */
  readonly wildcard: boolean;
  readonly ports: readonly number[];
}

export interface NetworkPolicy {
  readonly granted: readonly HostRule[];
  readonly otherPublicHosts: Verdict;
}

export interface ConnectionDecision {
  readonly verdict: Verdict;
  readonly rule: string;
  readonly mayBePrivate: boolean;
}

export const WEB_PORTS: readonly number[] = [80, 443];

const RULE = /^(\*\.)?(\[[^\]]+\]|[^\s:/?#@*\\%[\]]+)(?::(\d{1,5}))?$/;
const NAME = /^[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*$/;
const LOOPBACK = new Set(["localhost", "127.0.0.1", "::1"]);

/** Reads `host`, `*.host`, `host:port` or `[::1]:port`. */
export function parseHostRule(text: string): HostRule | undefined {
  const [, star, written, port] = RULE.exec(text) ?? [];
  if (written === undefined || !URL.canParse(`http://${written}`)) return undefined;
  const host = new URL(`http://${written}`).hostname.replace(/^\[|[\].]$/g, "");
  const wildcard = star !== undefined;
  const ports = port === undefined ? WEB_PORTS : [Number(port)];
  if (ports.some((number) => number < 1 || number > 65_535)) return undefined;
  if (isAddress(host)) return wildcard ? undefined : { host, wildcard, ports };
  if (!isHostName(host) || (wildcard && !host.includes("."))) return undefined;
  return { host, wildcard, ports };
}

export function isHostName(host: string): boolean {
  return host.length <= 253 && NAME.test(host);
}

export function formatHostRule({ host, wildcard, ports }: HostRule): string {
  const name = `${wildcard ? "*." : ""}${host.includes(":") ? `[${host}]` : host}`;
  return ports.length === 1 ? `${name}:${ports[0]}` : name;
}

/** The narrowest rule, as a user would write it, that admits this connection. */
export function ruleFor(host: string, port: number): string {
  return formatHostRule({ host, wildcard: false, ports: WEB_PORTS.includes(port) ? WEB_PORTS : [port] });
}

export function matchesHost(rule: HostRule, host: string): boolean {
  if (rule.wildcard) return host.endsWith(`.${rule.host}`);
  return rule.host === host || (LOOPBACK.has(rule.host) && LOOPBACK.has(host));
}

export function decideConnection(policy: NetworkPolicy, host: string, port: number): ConnectionDecision {
  const rules = policy.granted.filter((rule) => matchesHost(rule, host) && rule.ports.includes(port));
  const rule = rules.find(({ wildcard }) => !wildcard) ?? rules[0];
  if (rule) return { verdict: "allow", rule: `network ${formatHostRule(rule)}`, mayBePrivate: !rule.wildcard };
  if (looksPrivate(host)) return { verdict: "deny", rule: "unlisted private address", mayBePrivate: false };
  return { verdict: policy.otherPublicHosts, rule: "unlisted host", mayBePrivate: false };
}
