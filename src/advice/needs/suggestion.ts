/**
 * From what a server seems to need to what may be suggested. A cloned project or a server can put anything forward, so
 * this never suggests a secret, a protected path, a link-local address, or anything that needs `dangerous`.
 */

import { basename, dirname, join, relative } from "node:path";
import { kindBehind, realDisk, realPath } from "../../base/disk.js";
import { GateError } from "../../base/errors.js";
import type { Proposal } from "../../gate/approval/proposal.js";
import { subjectOf } from "../../gate/files/subject.js";
import { zoneOf } from "../../policy/addresses.js";
import { touchesObeyed } from "../../policy/autorun-paths.js";
import type { Grants, TrustMode } from "../../policy/config/entry.js";
import { TRUST_MODES } from "../../policy/config/entry.js";
import { derivePermissions, opensCredentials } from "../../policy/derive.js";
import {
  decideConnection,
  forbiddenBy,
  formatHostRule,
  type NetworkPolicy,
  parseHostRule,
} from "../../policy/network.js";
import { isEnvFile, isWithin, type Places } from "../../policy/paths.js";
import type { GrantItem } from "../../policy/permissions.js";
import { FileRules } from "../../sandbox/project/rules.js";
import { isSecretOnDisk } from "../../sandbox/project/secrets.js";
import { isSystemPath, SYSTEM_SETTINGS } from "../../sandbox/system.js";

export const LIST_KEYS = ["read", "write", "network", "installNetwork", "listen"] as const;

export type Need = GrantItem & {
  readonly why: string;
  /** It comes from what the running server or a call did or said, and not from the entry. */
  readonly provoked?: "server" | "call";
  /** What the running sandbox has found the path to be, which its name may not tell. */
  readonly known?: "secret" | "runs unasked" | "socket";
  /** It holds a program that the user runs. Reading that reveals nothing, although writing there would be a way out. */
  readonly isInstallation?: boolean;
};

export interface Suggestion {
  readonly needs: readonly Need[];
  /** Present when they need more trust than the entry has. */
  readonly trust?: TrustMode;
  /** What was left out, and what would help there. */
  readonly notes: readonly string[];
  /** The paths among those that the server was seen to try, and that the user may grant by naming them. */
  readonly byName?: Pick<Suggestion, "needs" | "trust">;
}

type Wanted = GrantItem & Pick<Need, "provoked" | "known" | "isInstallation">;

/** Why something is not suggested. `byName` is the least trust under which the user could still grant it. */
interface Objection {
  readonly note: string;
  readonly byName?: TrustMode;
}

/** What is added to an entry. */
export interface Grant extends Pick<Grants, (typeof LIST_KEYS)[number] | "unixSockets" | "sampling"> {
  readonly trust?: TrustMode;
}

/** Other programs and users keep their files here too. */
const SHARED = ["/tmp", "/var", "/var/tmp", "/var/lib", "/etc", "/opt", "/mnt", "/media", "/srv"];
/** Clouds hand out a machine's credentials here, as they do at link-local addresses. */
const METADATA = ["metadata", "metadata.google.internal", "100.100.100.200", "fd00:ec2::254"];
const NARROWS =
  'A "dangerous" server can reach any public host. Once it has a network list, it will reach only the hosts that are listed.';
const FOREIGN_SOCKET =
  "The program behind that socket runs outside the sandbox, and would act for the server, so it is never suggested.";
const SHARED_TMP =
  "It uses /tmp itself, and not the private folder in TMPDIR. Only bubblewrap can give it a /tmp of its own: soba-gate doctor says what that takes. " +
  "Other programs keep their files in the real /tmp, so that is never suggested.";
/** More than this is a scan. */
const MOST_LOCAL_PORTS = 8;

/** Leaves out what the server has already. With `aboveTrust`, also what its mode does not admit, and that is the note. */
export function suggest(found: readonly Need[], proposal: Proposal, places: Places, aboveTrust?: string): Suggestion {
  if (!proposal.sandboxed) return { needs: [], notes: [] };
  const { trustMode } = proposal.entry;
  const isAbove = (need: Need): boolean => trustMode === "safe" && !admits("safe", need, proposal, places);
  const narrows = narrowsNetwork(found, proposal, places);
  const lacking = found.filter((need) => need.known || !isGranted(need, proposal, places, narrows));
  const tried = new Set(lacking.filter(isLocalAttempt).map(({ value }) => value));
  const objections = lacking.map((need): Objection | undefined => {
    if (tried.size > MOST_LOCAL_PORTS && isLocalAttempt(need))
      return { note: `It tried ${tried.size} ports of this machine, so none of them is suggested.` };
    const note = isAbove(need) ? (barTo("normal", proposal) ?? aboveTrust) : undefined;
    return objectionTo(need, proposal, places) ?? (note ? { note } : undefined);
  });
  const fit = lacking.filter((_, index) => !objections[index]);
  const notes = lacking.flatMap((need, index) =>
    fit.some((each) => includes(each, need)) ? [] : (objections[index]?.note ?? []),
  );
  const covers = (wider: Need, need: Need): boolean =>
    includes(wider, need) && (includes(need, wider) || !isPath(need) || !isMasked(need.value, proposal, places));
  const needs = fit.filter(
    (need, index) => !fit.some((other, at) => covers(other, need) && (at < index || !covers(need, other))),
  );
  const asWritten = (need: Need): Need => (isPath(need) ? { ...need, value: spelled(need.value, places) } : need);
  const nameable = lacking.flatMap((need, index) => {
    const trust = objections[index]?.byName;
    return trust && need.provoked === "server" && !barTo(trust, proposal) ? { need, trust } : [];
  });
  const trust = TRUST_MODES.findLast((mode) => mode === trustMode || nameable.some((each) => each.trust === mode));
  const named = new Map(nameable.map(({ need }) => [`${need.key} ${need.value}`, asWritten(need)]));
  return {
    needs: needs.map(asWritten),
    ...(named.size > 0 && { byName: { needs: [...named.values()], trust: trust === trustMode ? undefined : trust } }),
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
export function spelled(path: string, { projectRoot, home }: Places): string {
  if (basename(path) === ".git" && isWithin(dirname(path), projectRoot)) return relative(projectRoot, path);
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
      if (basename(wanted.value) === ".git" || isMasked(wanted.value, proposal, places))
        return [...read, ...write].includes(realPath(wanted.value));
      return isSystemPath(realPath(wanted.value)) || holds([...read, ...write, ...SYSTEM_SETTINGS], wanted.value);
    case "write":
      return (
        holds(write, wanted.value) &&
        !rulesOf(proposal, places).toChanging(realPath(wanted.value), kindBehind(wanted.value))
      );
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

function barTo(trustMode: TrustMode, proposal: Proposal): string | undefined {
  const rule = proposal.barredBy(proposal.program, trustMode);
  return rule && `It would need trustMode "${trustMode}", which is ruled out by ${rule}.`;
}

function isLocalAttempt({ key, value, provoked }: Need): boolean {
  return provoked !== undefined && key === "network" && zoneOf(parseHostRule(value)?.host ?? "") === "loopback";
}

function objectionTo(need: Wanted, proposal: Proposal, places: Places): Objection | undefined {
  if (need.known === "socket")
    return { note: FOREIGN_SOCKET, byName: TRUST_MODES.find((mode) => admits(mode, need, proposal, places)) };
  if (isPath(need)) return objectionToPath(need, proposal, places);
  const note = objectionToHost(need, proposal);
  return note ? { note } : undefined;
}

function objectionToHost(need: Wanted, proposal: Proposal): string | undefined {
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
  wanted: Wanted & { value: string },
  proposal: Proposal,
  places: Places,
): Objection | undefined {
  const path = realPath(wanted.value);
  if (/[\p{C}']/u.test(wanted.value + path))
    return { note: "A path with a quote or a control character is never suggested." };
  const least = (): TrustMode | undefined => TRUST_MODES.find((mode) => admits(mode, wanted, proposal, places));
  if (path === "/tmp" && wanted.key === "write" && wanted.provoked === "server")
    return { note: SHARED_TMP, byName: least() };
  if (isWithin(path, places.home) || SHARED.includes(path) || (wanted.provoked && dirname(path) === "/"))
    return { note: `${path} is too wide to suggest. Point the server at a folder of its own in there.` };
  const refuse = (why: string, byName = least()): Objection => ({ note: `${path} ${why}`, byName });
  if (opensCredentials(path, { places, realPath }) || holdsVariables(path))
    return refuse(
      "is where credentials are kept, so it is never suggested. It is safer to give the server one of its own.",
    );
  const isRead = wanted.key === "read";
  const rule =
    wanted.known ?? (isRead ? undefined : rulesOf(proposal, places).toChanging(path, kindBehind(path))?.rule);
  if (rule === "runs unasked")
    return refuse(
      "is protected, so it is never suggested: whoever changes it can run code as you.",
      least() && "dangerous",
    );
  if (wanted.provoked && (rule || isMasked(path, proposal, places) || holdsLogins(path, places)))
    return refuse("is or holds a secret, so it is never suggested.");
  // A shell's start-up files and a host's config often hold tokens, so a server's word is not enough to read them.
  const isHarmless = wanted.isInstallation || (isRead && basename(path) === ".git");
  const pried =
    wanted.provoked && !isHarmless && !isWithin(places.projectRoot, path) && touchesObeyed(path, { places, realPath });
  return !pried && admits("normal", wanted, proposal, places)
    ? undefined
    : refuse("is protected, so it is never suggested.");
}

function rulesOf(proposal: Proposal, places: Places): FileRules {
  return new FileRules(subjectOf(proposal, places));
}

/** A secret stays hidden unless a grant names that very file. Outside every grant, it is one if a grant above would hide it. */
function isMasked(path: string, proposal: Proposal, places: Places): boolean {
  const real = realPath(path);
  const subject = subjectOf(proposal, places);
  const above = [...subject.read, ...subject.write].filter((grant) => grant !== real);
  return (
    new FileRules({ ...subject, read: [...above, "/"], write: [] }).toReading(real, realDisk.kind(real)) !== undefined
  );
}

/** A grant of a program's own folder in HOME opens the secrets in it too. */
function holdsLogins(folder: string, { home, projectRoot }: Places): boolean {
  const isOwn = folder.startsWith(`${home}/.`) && !isWithin(projectRoot, folder);
  return isOwn && realDisk.list(folder).some((name) => isSecretOnDisk(join(folder, name)));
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
