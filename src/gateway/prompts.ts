/** The wording of call and network prompts. */
import type { ToolCall } from "../policy/calls.js";
import { ruleFor } from "../policy/network.js";
import { printableJson, printableLine } from "../redact/printable.js";
import type { Redactor } from "../redact/redactor.js";
import { MASK } from "../redact/secret.js";
import type { PromptRequest } from "./api.js";
import { shorten } from "./diagnostics.js";
import type { OfferedTool } from "./offer.js";
import type { Approved } from "./route.js";

const SHOWN_CHARACTERS = 160;
const SHOWN_VALUES_PER_ARGUMENT = 20;

export function callPrompt(
  approved: Approved,
  { name, definition, ruling }: OfferedTool,
  args: ToolCall["arguments"],
  redactor: Redactor,
  signal: AbortSignal = new AbortController().signal,
): PromptRequest {
  const shown = redactor.value(args) as ToolCall["arguments"];
  const values = Object.entries(shown).map(([key, value]) => leaves(keyText(key), value));
  const tool = keyText(definition.name);
  const note = JSON.stringify(shown).includes(MASK) ? [`${MASK} looks like a credential; it is sent as it is.`] : [];
  const layout = (lines: string[]): string =>
    [serverLine(approved), `Tool    ${tool}`, ...(lines.length > 0 ? lines : ["  (no arguments)"]), ...note].join("\n");
  return {
    ...aboutServer(approved, signal),
    kind: "call",
    name,
    tool: definition.name,
    arguments: shown,
    rule: ruling.rule,
    title: `Run ${tool} on ${approved.entry.id}?`,
    text: layout(values.flatMap(shortLines)),
    fullText: layout(values.flat().map(([path, value]) => `  ${path}: ${value}`)),
  };
}

export function networkPrompt(approved: Approved, host: string, port: number, signal: AbortSignal): PromptRequest {
  const destination = printableLine(ruleFor(host, port));
  const text = `${serverLine(approved)}\nHost    ${printableLine(host)}, port ${port}\nIt can send there anything that it can read.`;
  const title = `Let ${approved.entry.id} connect to ${destination}?`;
  return { ...aboutServer(approved, signal), kind: "network", host, port, title, text, fullText: text };
}

export function aboutServer(
  { entry, permissions, sandboxed }: Approved,
  signal: AbortSignal,
): Pick<PromptRequest, "server" | "trustMode" | "sandboxed" | "signal"> {
  return { server: entry.id, trustMode: permissions.trustMode, sandboxed, signal };
}

function confinement({ entry, sandboxed }: Approved): string {
  return entry.transport !== "stdio" ? "remote" : sandboxed ? "sandboxed" : "UNSANDBOXED";
}

function serverLine(approved: Approved): string {
  return `Server  ${approved.entry.id} (${approved.permissions.trustMode}, ${confinement(approved)})`;
}

type Leaf = readonly [path: string, value: string];

/** Nested values get a line each, so that padding in one cannot push another out of sight. */
export function leaves(path: string, value: unknown): Leaf[] {
  const entries = typeof value === "object" && value !== null ? Object.entries(value) : [];
  if (entries.length === 0) return [[path, printableJson(value)]];
  return entries.flatMap(([key, inner]) =>
    leaves(Array.isArray(value) ? `${path}[${key}]` : `${path}.${keyText(key)}`, inner),
  );
}

function shortLines(values: Leaf[]): string[] {
  const lines = values
    .slice(0, SHOWN_VALUES_PER_ARGUMENT)
    .map(([path, value]) => `  ${shorten(path, SHOWN_CHARACTERS)}: ${shorten(value, SHOWN_CHARACTERS)}`);
  const more = values.length - lines.length;
  return more > 0 ? [...lines, `  […${more} more values…]`] : lines;
}

/** Anything but a plain word is quoted, so that a name cannot pose as part of the prompt. */
export function keyText(key: string): string {
  return /^[\w$-]+$/.test(key) ? key : printableJson(key);
}
