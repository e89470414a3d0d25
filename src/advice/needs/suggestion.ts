/**
 * From what a server seems to need to what may be suggested. A cloned project or a server can put anything forward, so
 * this never passes a credential store, a protected path, a link-local address, or anything that needs `dangerous`.
 */

import { basename, dirname, relative, resolve } from "node:path";
import { kindBehind, realDisk, realPath } from "../../base/disk.js";
import { GateError } from "../../base/errors.js";
import type { Proposal } from "../../gate/approval/proposal.js";
import { zoneOf } from "../../policy/addresses.js";
import { touchesObeyed } from "../../policy/autorun-paths.js";
import type { Grants, TrustMode } from "../../policy/config/entry.js";
import { derivePermissions, opensCredentials } from "../../policy/derive.js";
import {
  decideConnection,
  forbiddenBy,
  formatHostRule,
  type NetworkPolicy,
  parseHostRule,
} from "../../policy/network.js";
import { isEnvFile, isWithin, type Places, PROTECTED_IN_PROJECT } from "../../policy/paths.js";
import type { GrantItem } from "../../policy/permissions.js";
import { isSecretFile } from "../../sandbox/project/secrets.js";
import { isSystemPath, SYSTEM_SETTINGS } from "../../sandbox/system.js";

export const LIST_KEYS = ["read", "write", "network", "installNetwork", "listen"] as const;

export type Need = GrantItem & {
  readonly why: string;
  /** It comes from what the running server or a call did or said, and not from the entry. */
  readonly provoked?: "server" | "call";
};

export interface Suggestion {
  readonly needs: readonly Need[];
  /** Present when they need more trust than the entry has. */
  readonly trust?: TrustMode;
  /** What was left out, and what would help there. */
  readonly notes: readonly string[];
}

/** What is added to an entry. */
export interface Grant extends Pick<Grants, (typeof LIST_KEYS)[number] | "unixSockets" | "sampling"> {
  readonly trust?: TrustMode;
}

/** Other programs and users keep their files here too. */
const SHARED = ["/tmp", "/var", "/var/tmp", "/var/lib", "/etc", "/opt", "/mnt", "/media", "/srv"];
/** Clouds hand out a machine's credentials here, as they do at link-local addresses. */
const METADATA = ["metadata", "metadata.google.internal", "100.100.100.200", "fd00:ec2::254"];
const NARROWS = 'Under "dangerous" a network list narrows: it will reach only the hosts that are listed.';
/** More than this is a scan. */
const MOST_LOCAL_PORTS = 8;

/** Leaves out what the server has already. With `aboveTrust`, also what its mode does not admit, and that is the note. */
export function suggest(found: readonly Need[], proposal: Proposal, places: Places, aboveTrust?: string): Suggestion {
  if (!proposal.sandboxed) return { needs: [], notes: [] };
  const { trustMode } = proposal.entry;
  const isAbove = (need: Need): boolean => trustMode === "safe" && !admits("safe", need, proposal, places);
  const narrows = narrowsNetwork(found, proposal, places);
  const lacking = found.filter((need) => !isGranted(need, proposal, places, narrows));
  const tried = new Set(lacking.filter(isLocalAttempt).map(({ value }) => value));
  const objections = lacking.map((need) => {
    if (tried.size > MOST_LOCAL_PORTS && isLocalAttempt(need))
      return `It tried ${tried.size} ports of this machine, so none of them is suggested.`;
    const above = isAbove(need) ? aboveTrust : undefined;
    return objectionTo(need, proposal, places) ?? (isAbove(need) ? barToNormal(proposal) : undefined) ?? above;
  });
  const fit = lacking.filter((_, index) => !objections[index]);
  const notes = lacking.flatMap((need, index) =>
    fit.some((each) => includes(each, need)) ? [] : (objections[index] ?? []),
  );
  const covers = (wider: Need, need: Need): boolean =>
    includes(wider, need) && (includes(need, wider) || !isPath(need) || !isMasked(need.value, places));
  const needs = fit.filter(
    (need, index) => !fit.some((other, at) => covers(other, need) && (at < index || !covers(need, other))),
  );
  return {
    needs: needs.map((need) => (isPath(need) ? { ...need, value: spelled(need.value, places) } : need)),
    ...(needs.some(isAbove) && { trust: "normal" }),
    notes: [...new Set(notes), ...(narrows ? [NARROWS] : [])],
  };
}

export function grantOf({ needs, trust }: Suggestion): Grant {
  const lists = LIST_KEYS.map(
    (key) => [key, needs.filter((need) => need.key === key).map(({ value }) => value)] as const,
  );
  return {
    ...Object.fromEntries(lists.filter(([, values]) => values.length > 0)),
    ...(needs.some(({ key }) => key === "unixSockets") && { unixSockets: true }),
    ...(trust && { trust }),
  };
}

/** Programs save by way of a new file beside the old, and SQLite keeps a journal there. So a file takes its folder, if it can. */
export function toChangeFile(file: string, proposal: Proposal, places: Places): string {
  const isRefused = (value: string): boolean => objectionTo({ key: "write", value }, proposal, places) !== undefined;
  return [file, dirname(file)].some(isRefused) ? file : dirname(file);
}

/** As the config file has it, so that it holds on another machine. A project's symlink does not get to hide where it leads. */
function spelled(path: string, { projectRoot, home }: Places): string {
  const shown = isWithin(projectRoot, path) ? realPath(path) : path;
  if (isWithin(projectRoot, shown)) return relative(projectRoot, shown).replace(/^[~-]/, "./$&") || ".";
  return isWithin(home, shown) ? `~/${relative(home, shown)}` : shown;
}

function isPath<T extends GrantItem>(wanted: T): wanted is T & { key: "read" | "write"; value: string } {
  return wanted.key === "read" || wanted.key === "write";
}

function includes(wider: GrantItem, other: GrantItem): boolean {
  if (!isPath(wider) || !isPath(other)) return wider.key === other.key && wider.value === other.value;
  return (wider.key === "write" || other.key === "read") && isWithin(wider.value, other.value);
}

/** A first host under "dangerous" ends "any public host", so the public ones that it needs must be listed with it. */
function narrowsNetwork(found: readonly Need[], proposal: Proposal, places: Places): boolean {
  const isNew = (need: Need): boolean =>
    !isGranted(need, proposal, places, false) && !objectionTo(need, proposal, places);
  const open = proposal.permissions.network.otherPublicHosts === "allow";
  return open && found.some((need) => need.key === "network" && isNew(need));
}

function isGranted(wanted: GrantItem, proposal: Proposal, places: Places, listedOnly: boolean): boolean {
  const { read, write, network, installNetwork, listen, unixSockets } = proposal.permissions;
  const holds = (paths: readonly string[], path: string): boolean =>
    paths.some((each) => isWithin(each, realPath(path)));
  switch (wanted.key) {
    case "read":
      if (holdsVariables(wanted.value) || isMasked(wanted.value, places)) return read.includes(realPath(wanted.value));
      return isSystemPath(realPath(wanted.value)) || holds([...read, ...write, ...SYSTEM_SETTINGS], wanted.value);
    case "write":
      return holds(write, wanted.value);
    case "network":
      return reaches(listedOnly ? { ...network, otherPublicHosts: "deny" } : network, wanted.value);
    case "installNetwork":
      return reaches({ granted: installNetwork, otherPublicHosts: "deny" }, wanted.value);
    case "listen":
      return listen.includes(wanted.value);
    case "unixSockets":
      return unixSockets;
  }
}

function reaches(policy: NetworkPolicy, text: string): boolean {
  const rule = parseHostRule(text);
  if (!rule || policy.granted.map(formatHostRule).includes(text)) return true;
  const host = rule.wildcard ? `any.${rule.host}` : rule.host;
  return rule.ports.every((port) => decideConnection(policy, host, port).verdict === "allow");
}

function barToNormal(proposal: Proposal): string | undefined {
  const rule = proposal.barredBy(proposal.program, "normal");
  return rule && `It would need trustMode "normal", which is ruled out by ${rule}.`;
}

function isLocalAttempt({ key, value, provoked }: Need): boolean {
  return provoked !== undefined && key === "network" && zoneOf(parseHostRule(value)?.host ?? "") === "loopback";
}

function objectionTo(need: GrantItem & Pick<Need, "provoked">, proposal: Proposal, places: Places): string | undefined {
  if (isPath(need)) return objectionToPath(need, proposal, places);
  if (typeof need.value !== "string") return undefined;
  const { host = "", ports = [] } = parseHostRule(need.value) ?? {};
  const forbidden = forbiddenBy(proposal.permissions.network.ceilings, host, ports.at(-1) ?? 0);
  if (forbidden) return `${need.value} is ruled out by ${forbidden}, which no grant overrides.`;
  if (zoneOf(host) === "link-local" || METADATA.includes(host))
    return `${need.value} is a link-local or reserved address, which is never suggested.`;
  if (zoneOf(host) !== "private" || !need.provoked) return undefined;
  return `${need.value} is on a private network, so it is not suggested. If you know it, name it yourself with --network.`;
}

function objectionToPath(
  wanted: GrantItem & Pick<Need, "provoked"> & { value: string },
  proposal: Proposal,
  places: Places,
): string | undefined {
  const path = realPath(wanted.value);
  if (/[\p{C}']/u.test(wanted.value + path)) return "A path with a quote or a control character is never suggested.";
  if (isWithin(path, places.home) || SHARED.includes(path) || (wanted.provoked && dirname(path) === "/"))
    return `${path} is too wide to suggest. Point the server at a folder of its own in there.`;
  if (opensCredentials(path, { places, realPath }) || holdsVariables(path))
    return `${path} is where credentials are kept, so it is never suggested. Give the server one of its own, in "env" or in a separate file.`;
  if (wanted.provoked && isMasked(path, places))
    return `${path} is hidden as a secret. If the server should have it, name that file yourself with --read.`;
  const guarded = PROTECTED_IN_PROJECT.some((name) => isWithin(realPath(resolve(places.projectRoot, name)), path));
  // A shell's start-up files and a host's config often hold tokens, so a server's word is not enough to read them.
  const pried = wanted.provoked && !isWithin(places.projectRoot, path) && touchesObeyed(path, { places, realPath });
  if (!guarded && !pried && admits("normal", wanted, proposal, places)) return undefined;
  return `${path} is protected, so it is never suggested. Point the server at another place.`;
}

/** A secret among the project's files stays hidden unless `read` names that very file. */
function isMasked(path: string, { projectRoot }: Places): boolean {
  const real = realPath(path);
  return isWithin(projectRoot, real) && realDisk.kind(real) === "file" && isSecretFile(real);
}

/** A folder named .env is a Python environment. */
function holdsVariables(path: string): boolean {
  return isEnvFile(basename(path)) && kindBehind(path) !== "directory";
}

function admits(trustMode: TrustMode, { key, value }: GrantItem, { entry }: Proposal, places: Places): boolean {
  const permissions = { [key]: key === "unixSockets" ? value : [value] };
  try {
    derivePermissions({ ...entry, trustMode, permissions }, { places, realPath, list: realDisk.list, place: () => "" });
    return true;
  } catch (error) {
    if (error instanceof GateError) return false;
    throw error;
  }
}
