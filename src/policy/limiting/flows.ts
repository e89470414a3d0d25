/**
 * What may follow what. An outsider's text can make a model act against its user, or send the user's data out. This is
 * a rule about the order of calls. It does not look at any text.
 */

import { looksPrivate } from "../addresses.js";
import { fitsGlob, type Ruling } from "../calls.js";
import { mayHoldCredential } from "../config/credentials.js";
import type { Entry } from "../config/entry.js";
import { FLOW_SETTINGS, type FlowSetting, type Label } from "../config/schema/limiting.js";
import type { Permissions } from "../permissions.js";
import type { Effect } from "./effects.js";

export interface Labelled {
  readonly entry: Entry;
  readonly permissions: Permissions;
  readonly sandboxed: boolean;
  readonly flows: FlowPolicy;
}

export interface FlowPolicy {
  readonly verdict: FlowSetting;
  /** A `policy.json` requires flows, so a label can be added to a tool and not taken from it. */
  readonly isRequired: boolean;
  /** A config that has a say, and cannot be understood. */
  readonly unreadable?: string;
}

/** What the project's config and the user's own said, when the user accepted the project's. */
export interface AcceptedFlows {
  readonly project: FlowSetting;
  readonly user: FlowSetting;
}

/** What each file says of `flows`. */
export interface FlowSettings {
  readonly user: FlowSetting;
  readonly project: FlowSetting | undefined;
  readonly accepted: AcceptedFlows | undefined;
  readonly ceilings: readonly FlowSetting[];
}

/** For each kind of result that the host has had, the call that first brought it. */
export type Received = Partial<Record<"private" | "untrusted", string>>;

export const FLOWS = "flows";
export const DEFAULT_FLOWS = "ask";

const LABEL_OF: Readonly<Record<Effect, Label[]>> = { reads: [], edits: [], fetches: ["outward"], acts: ["acts"] };

/** A project tightens at once, and loosens only as far as the user has accepted. */
export function flowPolicyOf({ user, project, accepted, ceilings }: FlowSettings): FlowPolicy {
  // What was accepted does not outweigh a stricter setting that the user has made since.
  const isUserStricter = !accepted || strictest([user, accepted.user]) !== accepted.user;
  const floor = [...(accepted ? [accepted.project] : []), ...(isUserStricter ? [user] : [])];
  return { verdict: strictest([project ?? user, ...floor, ...ceilings]), isRequired: strictest(ceilings) !== "off" };
}

export function ruleOnFlow(
  { verdict, unreadable }: FlowPolicy,
  labels: readonly Label[],
  received: Received,
): Ruling[] {
  if (verdict === "off" || !received.untrusted) return [];
  const fault = unreadable ? `, and ${unreadable} cannot be read` : "";
  const caught = (why: string): Ruling[] => [{ verdict, caughtBy: [FLOWS], rule: `flows: ${why}${fault}` }];
  if (labels.includes("acts")) return caught(`it acts after untrusted text from ${received.untrusted}`);
  if (!labels.includes("outward") || !received.private) return [];
  return caught(
    `it can send out private data from ${received.private}, after untrusted text from ${received.untrusted}`,
  );
}

/** `online`: it has reached a public host by an answer to a prompt. */
export function labelsOf(
  server: Labelled,
  tool: string | undefined,
  effect: Effect,
  online: boolean,
): readonly Label[] {
  const written = writtenLabels(server.entry, tool);
  if (written && !server.flows.isRequired) return written;
  const ofCall = leavesSandbox(server, online) ? LABEL_OF[effect] : [];
  return [...(written ?? []), ...labelsOfResults(server, online), ...ofCall];
}

export function writtenLabels({ labels }: Entry, tool = "*"): readonly Label[] | undefined {
  if (!labels || Array.isArray(labels)) return labels;
  const fitting = Object.entries(labels).filter(([pattern]) => fitsGlob(pattern.toLowerCase(), tool.toLowerCase()));
  return fitting.length > 0 ? fitting.flatMap(([, each]) => each) : undefined;
}

export function labelsOfResults(server: Labelled, online: boolean): Label[] {
  if (!reachesOutsiders(server, online)) return ["private"];
  return holdsPrivateData(server) ? ["private", "untrusted"] : ["untrusted"];
}

/** A database on this machine is beyond the sandbox too. */
export function leavesSandbox(server: Labelled, online: boolean): boolean {
  const { network, unixSockets } = server.permissions;
  return reachesOutsiders(server, online) || network.granted.length > 0 || unixSockets;
}

function reachesOutsiders({ sandboxed, permissions: { network } }: Labelled, online: boolean): boolean {
  const hasPublicHost = network.otherPublicHosts === "allow" || network.granted.some(({ host }) => !looksPrivate(host));
  return !sandboxed || online || hasPublicHost;
}

function holdsPrivateData({ entry, permissions: { read, write, network }, sandboxed }: Labelled): boolean {
  if (entry.transport !== "stdio") return mayHoldCredential(entry);
  const hasNearbyHost = network.granted.some(({ host }) => looksPrivate(host));
  return !sandboxed || read.length + write.length > 0 || hasNearbyHost || mayHoldCredential(entry);
}

export function strictest(settings: readonly FlowSetting[]): FlowSetting {
  return FLOW_SETTINGS.findLast((each) => settings.includes(each)) ?? "off";
}
