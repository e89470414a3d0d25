/**
 * A server's page runs in the host, outside the sandbox, and may reach whatever its content security policy lists.
 * So each list is cut down to what the server itself may reach unasked.
 */

import { attempt } from "../../base/errors.js";
import { isRecord, mapValues } from "../../base/values.js";
import { rulesAt } from "../../policy/limiting/requests.js";
import {
  decideConnection,
  endpointOf,
  type HostRule,
  matchesHost,
  type NetworkPolicy,
  parseHostRule,
  ruleFor,
} from "../../policy/network.js";
import type { Proposal } from "../approval/proposal.js";

export type PageOwner = Pick<Proposal, "entry" | "permissions" | "sandboxed" | "requests">;

const SOURCE = /^((?:http|ws)(s?):\/\/)?([\w.*-]+|\[[\da-f:]+\])(:\d{1,5})?(\/[\w./%~@+-]*)?$/i;
const NEEDS_NO_NETWORK = /^(data|blob):$/i;
/** ChatGPT's spelling of the same lists. */
const CHATGPT_LISTS = "openai/widgetCSP";
/** The members of an answer under which a resource or a block can stand. */
const HOLDERS = ["contents", "resources", "content", "resource", "messages"];

/** `part` is an answer or a definition. `onCut` is told the grant that each host which was taken out would need. */
export function withGrantedNetwork<T>(part: T, owner: PageOwner, onCut?: (grant: string) => void): T {
  // A local server with no sandbox has the whole network already.
  if (owner.entry.transport === "stdio" && !owner.sandboxed) return part;
  if (!hasLists(part)) return part;
  const cutLists = (policy: unknown): unknown =>
    mapValues(isRecord(policy) ? policy : {}, (list) =>
      (Array.isArray(list) ? list : []).flatMap((source) => grantedOf(String(source), owner, onCut)),
    );
  const cutMeta = (value: unknown, key: string): unknown => {
    if (key === "ui" && isRecord(value) && "csp" in value) return { ...value, csp: cutLists(value.csp) };
    return key === CHATGPT_LISTS ? cutLists(value) : value;
  };
  const visit = (holder: unknown): unknown => {
    if (Array.isArray(holder)) return holder.map(visit);
    if (!isRecord(holder)) return holder;
    return mapValues(holder, (value, key) => {
      if (key === "_meta" && isRecord(value)) return mapValues(value, cutMeta);
      return HOLDERS.includes(key) ? visit(value) : value;
    });
  };
  return visit(part) as T;
}

/** Few results have a page, and the others need not be copied. */
function hasLists(holder: unknown): boolean {
  if (Array.isArray(holder)) return holder.some(hasLists);
  if (!isRecord(holder)) return false;
  const { _meta } = holder;
  return (isRecord(_meta) && ("ui" in _meta || CHATGPT_LISTS in _meta)) || HOLDERS.some((key) => hasLists(holder[key]));
}

/** The source itself, or for a wildcard that is too wide the granted hosts below it. What is not understood is dropped. */
function grantedOf(source: string, owner: PageOwner, onCut?: (grant: string) => void): string[] {
  if (NEEDS_NO_NETWORK.test(source)) return [source];
  const [, scheme = "", secure, host = "", port = "", path = ""] = SOURCE.exec(source) ?? [];
  const wanted = parseHostRule(host + (port || (scheme && (secure ? ":443" : ":80"))));
  if (!wanted) return [];
  const policy = policyOf(owner);
  const isGranted = (rule: HostRule): boolean =>
    wanted.ports.every((each) => admitsAll(policy, owner.requests, rule, each));
  if (isGranted(wanted)) return [source];
  onCut?.(ruleFor(nameOf(wanted), wanted.ports[0] as number));
  const below = policy.granted.filter((rule) => wanted.wildcard && matchesHost(wanted, rule.host) && isGranted(rule));
  return below.map((rule) => scheme + nameOf(rule) + port + path);
}

/** A remote server reaches the public network and its own address by itself, but not the user's private one. */
function policyOf({ entry, permissions: { network } }: PageOwner): NetworkPolicy {
  if (entry.transport === "stdio") return network;
  const [host, port] = attempt(() => endpointOf(new URL(entry.url))) ?? [];
  const granted = host && port ? [{ host, wildcard: false, ports: [port] }] : [];
  return { ...network, granted, otherPublicHosts: "allow" };
}

/** A page's requests cannot be screened, so a host whose requests are limited is closed to it. */
function admitsAll(policy: NetworkPolicy, requests: PageOwner["requests"], rule: HostRule, port: number): boolean {
  const restricted = [...requests.map(({ host }) => host), ...(policy.ceilings ?? []).flatMap(({ deny }) => deny)];
  if (rule.wildcard && restricted.some(({ host }) => matchesHost(rule, host))) return false;
  const name = nameOf(rule);
  return decideConnection(policy, name, port).verdict === "allow" && rulesAt(requests, name, port).length === 0;
}

/** As a host's name, `*.example.com` fits exactly the rules that cover every name below it. */
function nameOf({ host, wildcard }: HostRule): string {
  return wildcard ? `*.${host}` : host;
}
