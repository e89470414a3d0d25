/** The wording of the prompts for connections, and what all prompts share. */

import { digestOf } from "../../base/digest.js";
import type { HostRequest } from "../../policy/calls.js";
import { ruleFor } from "../../policy/network.js";
import { printableLine } from "../../redact/printable.js";
import { type Sanitizer, shorten } from "../../redact/sanitizer.js";
import type { PromptRequest } from "../api.js";
import type { Proposal } from "../approval/proposal.js";

export const SHOWN_CHARACTERS = 160;

/** What a remembered answer is stored under. With the pin in it, it dies with any change to the tool or prompt. */
export function questionKey(
  { method, subject = "" }: HostRequest,
  pin: string | undefined,
  sanitizer: Sanitizer,
): string {
  if (method === "tools/call") return `call ${subject} ${pin}`;
  return `${method} ${printableLine(shorten(sanitizer.record(subject), SHOWN_CHARACTERS))} ${pin ?? digestOf(subject)}`;
}

export function networkPrompt(server: Proposal, host: string, port: number, signal: AbortSignal): PromptRequest {
  const destination = printableLine(ruleFor(host, port));
  const text = `Host    ${printableLine(host)}, port ${port}\nIt can send there anything that it can read.\n${serverLine(server)}`;
  const title = `Let ${server.entry.id} connect to ${destination}?`;
  return { ...aboutServer(server, signal), kind: "network", host, port, title, text, fullText: text };
}

export function installPrompt(server: Proposal, host: string, port: number, signal: AbortSignal): PromptRequest {
  const { id } = server.entry;
  const destination = printableLine(ruleFor(host, port));
  const text = `Server  ${id}\nHost    ${destination}\nOnly the install gets this host. It has none of your files or credentials.`;
  const title = `Let the install of ${id} download from ${destination}?`;
  return { ...aboutServer(server, signal), kind: "network", host, port, title, text, fullText: text };
}

export function aboutServer(
  { entry, permissions, sandboxed }: Proposal,
  signal: AbortSignal = new AbortController().signal,
): Pick<PromptRequest, "server" | "trustMode" | "sandboxed" | "signal"> {
  return { server: entry.id, trustMode: permissions.trustMode, sandboxed, signal };
}

export function serverLine({ entry, permissions, sandboxed }: Proposal): string {
  const confinement = entry.transport !== "stdio" ? "remote" : sandboxed ? "sandboxed" : "UNSANDBOXED";
  return `Server  ${entry.id} (${permissions.trustMode}, ${confinement})`;
}
