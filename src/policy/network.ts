/**
 * Which connections a server may open. A host here is lower-case ASCII, with no brackets and no final dot.
 *
 * A local or private address is reached only through a rule that names it, or names a plainly private host: never
 * through a public name, a wildcard or a prompt, since whoever controls a name can point it anywhere.
 */

import { isAddress, looksPrivate, type Zone, zoneOf } from "./addresses.js";
import type { Verdict } from "./config/entry.js";

export interface HostRule {
  readonly host: string;
  /** `*.host`: every name below `host`, and not `host` itself. */
  readonly wildcard: boolean;
  readonly ports: readonly number[];
}

export interface NetworkPolicy {
  readonly granted: readonly HostRule[];
  readonly otherPublicHosts: Verdict;
  /** When present, an unlisted host is open on these ports only, and any other port asks. */
  readonly openPorts?: readonly number[];
  readonly ceilings?: readonly HostCeiling[];
  /** Where an install or a pull gets its code. A company's registry is often at a private address, so these may be. */
  readonly sources?: readonly HostRule[];
}

export interface HostCeiling {
  readonly file: string;
  readonly allow: readonly HostRule[] | undefined;
  readonly deny: readonly HostRule[];
}

/** What may be reached besides public addresses: what these rules name, and all of these zones. */
export interface Reach {
  readonly granted?: readonly HostRule[];
  readonly sources?: readonly HostRule[];
  readonly zones?: readonly Zone[];
}

export interface ConnectionRuling {
  readonly verdict: Verdict;
  readonly rule: string;
  /** No grant or answer would change it. */
  readonly byCeiling?: true;
}

export const PRIVATE_RULE = "unlisted private address";
export const WEB_PORTS: readonly number[] = [80, 443];

const RULE = /^(\*\.)?(\[[^\]]+\]|[^\s:/?#@*\\%[\]]+)(?::(\d{1,5}))?$/;
const NAME = /^[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*$/;
const LOOPBACK = new Set(["localhost", "127.0.0.1", "::1"]);

/** Reads `host`, `*.host`, `host:port` or `[::1]:port`. */
export function parseHostRule(text: string): HostRule | undefined {
  const [, star, written, port] = RULE.exec(text) ?? [];
  if (written === undefined || !URL.canParse(`http://${written}`)) return undefined;
  const [host] = endpointOf(new URL(`http://${written}`));
  const wildcard = star !== undefined;
  const ports = port === undefined ? WEB_PORTS : [Number(port)];
  if (ports.some((number) => number < 1 || number > 65_535)) return undefined;
  if (isAddress(host)) return wildcard ? undefined : { host, wildcard, ports };
  if (!isHostName(host) || (wildcard && !host.includes("."))) return undefined;
  return { host, wildcard, ports };
}

export function endpointOf({ hostname, port, protocol }: URL): [host: string, port: number] {
  return [hostname.replace(/^\[|[\].]$/g, ""), Number(port || (protocol === "https:" ? 443 : 80))];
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

export function authorityOf(host: string, port: number): string {
  return formatHostRule({ host, wildcard: false, ports: [port] });
}

/** The host of `host` or `host:port` as a client wrote it. */
export function hostOf(authority: string): string | undefined {
  const rule = parseHostRule(authority);
  return rule?.wildcard ? undefined : rule?.host;
}

export function sameHost(a: string, b: string): boolean {
  return a === b || (LOOPBACK.has(a) && LOOPBACK.has(b));
}

export function matchesHost(rule: HostRule, host: string): boolean {
  return rule.wildcard ? host.endsWith(`.${rule.host}`) : sameHost(rule.host, host);
}

export function admitsConnection(rule: HostRule, host: string, port: number): boolean {
  return matchesHost(rule, host) && rule.ports.includes(port);
}

/** For a rule that restricts: there, a host with no port means every port. */
export function namesConnection(rule: HostRule, host: string, port: number): boolean {
  return matchesHost(rule, host) && (rule.ports.length > 1 || rule.ports.includes(port));
}

/** The rule of a ceiling that forbids this connection. */
export function forbiddenBy(
  ceilings: readonly HostCeiling[] | undefined,
  host: string,
  port: number,
): string | undefined {
  for (const { file, allow, deny } of ceilings ?? []) {
    const denied = deny.find((rule) => namesConnection(rule, host, port));
    if (denied) return `network.deny "${formatHostRule(denied)}" in ${file}`;
    if (allow?.every((rule) => !admitsConnection(rule, host, port))) return `network.allow in ${file}`;
  }
  return undefined;
}

export function decideConnection(policy: NetworkPolicy, host: string, port: number): ConnectionRuling {
  const forbidden = forbiddenBy(policy.ceilings, host, port);
  if (forbidden) return { verdict: "deny", rule: forbidden, byCeiling: true };
  const rule = [...(policy.sources ?? []), ...policy.granted].find((each) => admitsConnection(each, host, port));
  if (rule) return { verdict: "allow", rule: `network ${formatHostRule(rule)}` };
  if (looksPrivate(host)) return { verdict: "deny", rule: PRIVATE_RULE };
  const narrowed = policy.otherPublicHosts === "allow" && policy.openPorts?.includes(port) === false;
  return { verdict: narrowed ? "ask" : policy.otherPublicHosts, rule: "unlisted host" };
}

/** The one answer, for servers, logins and installs, to whether a connection to `host` may go to an address that it resolved to. */
export function admitsAddress(
  { granted = [], sources = [], zones = [] }: Reach,
  host: string,
  port: number,
  address: string,
): boolean {
  const listed = (name: string): boolean =>
    granted.some((rule) => !rule.wildcard && admitsConnection(rule, name, port));
  const isSource = sources.some((rule) => admitsConnection(rule, host, port));
  const open = ["public", ...zones, ...(isSource ? ["private", "loopback"] : [])];
  return open.includes(zoneOf(address)) || listed(address) || (looksPrivate(host) && listed(host));
}
