/** The wording of call and network prompts. */
import type { PromptRequest } from "../api.js";
import type { Proposal } from "../consent/proposal.js";
import { type Outlet, shorten } from "../core/outlet.js";
import { parseExact, stringifyExact } from "../json.js";
import type { ToolCall } from "../policy/calls.js";
import { ruleFor } from "../policy/network.js";
import { printableLine } from "../redact/printable.js";
import { MASK } from "../redact/secret.js";
import { keyText, type Leaf, leaves } from "./layout.js";

const SHOWN_CHARACTERS = 160;
const SHOWN_VALUES_PER_ARGUMENT = 20;

export function callPrompt(
  server: Proposal,
  call: ToolCall & { readonly name: string; readonly rule: string },
  outlet: Outlet,
  signal?: AbortSignal,
): PromptRequest {
  const { shown, guessed } = outlet.review(call.arguments);
  const values = Object.entries(shown).map(([key, value]) => leaves(keyText(key), value));
  const tool = keyText(call.tool);
  const hidden = guessed ? "text that is only guessed to be a token" : "one of your credentials";
  const note = shown === call.arguments ? [] : [`${MASK} hides ${hidden}; it is sent as it is.`];
  const layout = (lines: string[]): string =>
    [serverLine(server), `Tool    ${tool}`, ...(lines.length > 0 ? lines : ["  (no arguments)"]), ...note].join("\n");
  return {
    ...aboutServer(server, signal),
    ...call,
    kind: "call",
    // A copy: the host's prompt must not be able to change what is sent.
    arguments: parseExact(stringifyExact(shown)) as ToolCall["arguments"],
    title: `Run ${tool} on ${server.entry.id}?`,
    text: layout(values.flatMap(shortLines)),
    fullText: layout(values.flat().map(([path, value]) => `  ${path}: ${value}`)),
  };
}

export function networkPrompt(server: Proposal, host: string, port: number, signal: AbortSignal): PromptRequest {
  const destination = printableLine(ruleFor(host, port));
  const text = `${serverLine(server)}\nHost    ${printableLine(host)}, port ${port}\nIt can send there anything that it can read.`;
  const title = `Let ${server.entry.id} connect to ${destination}?`;
  return { ...aboutServer(server, signal), kind: "network", host, port, title, text, fullText: text };
}

export function aboutServer(
  { entry, permissions, sandboxed }: Proposal,
  signal: AbortSignal = new AbortController().signal,
): Pick<PromptRequest, "server" | "trustMode" | "sandboxed" | "signal"> {
  return { server: entry.id, trustMode: permissions.trustMode, sandboxed, signal };
}

function serverLine({ entry, permissions, sandboxed }: Proposal): string {
  const confinement = entry.transport !== "stdio" ? "remote" : sandboxed ? "sandboxed" : "UNSANDBOXED";
  return `Server  ${entry.id} (${permissions.trustMode}, ${confinement})`;
}

function shortLines(values: Leaf[]): string[] {
  const lines = values
    .slice(0, SHOWN_VALUES_PER_ARGUMENT)
    .map(([path, value]) => `  ${shorten(path, SHOWN_CHARACTERS)}: ${shorten(value, SHOWN_CHARACTERS)}`);
  const more = values.length - lines.length;
  return more > 0 ? [...lines, `  […${more} more values…]`] : lines;
}
