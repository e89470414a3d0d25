/**
 * Where data may go. Once a host holds the user's data and an outsider's text, that text can have the data sent out.
 * This is a rule about such a combination. It does not look at any text.
 */

import { looksPrivate } from "../addresses.js";
import { fitsGlob, type Ruling } from "../calls.js";
import { mayHoldCredential } from "../config/credentials.js";
import type { Entry } from "../config/entry.js";
import type { Label } from "../config/schema/limiting.js";
import type { Permissions } from "../permissions.js";

export interface Labelled {
  readonly entry: Entry;
  readonly permissions: Permissions;
  readonly sandboxed: boolean;
}

/** For each kind of result that the host has had, the call that first brought it. */
export type Received = Partial<Record<Exclude<Label, "outward">, string>>;

export const FLOWS = "flows";

/** `online`: it has reached a public host by an answer to a prompt. */
export function labelsOf(server: Labelled, tool: string | undefined, online: boolean): readonly Label[] {
  const { labels } = server.entry;
  if (Array.isArray(labels)) return labels;
  const fitting = Object.entries(labels ?? {}).filter(([pattern]) =>
    fitsGlob(pattern.toLowerCase(), (tool ?? "*").toLowerCase()),
  );
  return fitting.length > 0 ? fitting.flatMap(([, each]) => each) : defaultLabels(server, online);
}

export function ruleOnFlow(verdict: "ask" | "deny", labels: readonly Label[], received: Received): Ruling[] {
  if (!labels.includes("outward") || !received.private || !received.untrusted) return [];
  return [
    {
      verdict,
      caughtBy: [FLOWS],
      rule: `flows: it reaches outsiders, after private data from ${received.private} and untrusted text from ${received.untrusted}`,
    },
  ];
}

export function defaultLabels({ entry, permissions, sandboxed }: Labelled, online: boolean): Label[] {
  const open: Label[] = ["untrusted", "outward"];
  if (entry.transport !== "stdio") return mayHoldCredential(entry) ? ["private", ...open] : open;
  const { granted, otherPublicHosts } = permissions.network;
  const nearby = granted.filter(({ host }) => looksPrivate(host));
  if (sandboxed && !online && otherPublicHosts !== "allow" && nearby.length === granted.length) return ["private"];
  // Every server can read the project, but one that was given only hosts is there to fetch.
  const holdsMore =
    !sandboxed || entry.permissions.read || permissions.write.length + nearby.length > 0 || mayHoldCredential(entry);
  return holdsMore ? ["private", ...open] : open;
}
