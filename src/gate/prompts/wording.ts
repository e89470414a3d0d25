/** The wording of the prompts for requests and connections. */

import { digestOf } from "../../base/digest.js";
import { parseExact, stringifyExact } from "../../base/json.js";
import type { HostRequest } from "../../policy/calls.js";
import { FLOWS } from "../../policy/limiting/flows.js";
import { ruleFor } from "../../policy/network.js";
import { keyText, type Leaf, leaves } from "../../redact/layout.js";
import { printableLine } from "../../redact/printable.js";
import { type Sanitizer, shorten } from "../../redact/sanitizer.js";
import { MASK } from "../../redact/secret.js";
import type { PromptRequest } from "../api.js";
import type { Proposal } from "../approval/proposal.js";

const SHOWN_CHARACTERS = 160;
const SHOWN_VALUES_PER_ARGUMENT = 20;

type Fields = Readonly<Record<string, unknown>>;

interface AskedAbout {
  readonly method: string;
  readonly subject?: string;
  /** What a model calls it. */
  readonly name?: string;
  readonly arguments: Fields;
  readonly rule: string;
  /** The rules that caught this very request. With any, the rule is worth showing. */
  readonly caughtBy?: readonly string[];
}

/** The label of what is asked about, and the question. */
const WORDING: Readonly<Record<string, (subject: string, id: string) => [line: string, title: string]>> = {
  "tools/call": (tool, id) => [`Tool    ${tool}`, `Run ${tool} on ${id}?`],
  "prompts/get": (prompt, id) => [`Prompt  ${prompt}`, `Get the prompt ${prompt} from ${id}?`],
  "resources/read": (_, id) => ["Reads   a resource", `Read this resource from ${id}?`],
  "sampling/createMessage": (_, id) => ["Wants   your model to answer this, at your cost", `Let ${id} use your model?`],
};

export function callPrompt(
  server: Proposal,
  asking: AskedAbout,
  sanitizer: Sanitizer,
  signal?: AbortSignal,
): PromptRequest {
  const { method, subject = "", name = method } = asking;
  const rule = sanitizer.account(asking.rule);
  const sent = method === "resources/read" ? { uri: subject } : asking.arguments;
  const { shown, guessed } = sanitizer.review(sent);
  const values = Object.entries(shown).map(([key, value]) => leaves(keyText(key), value));
  const [line, title] = WORDING[method]?.(keyText(subject), server.entry.id) ?? [
    `Request ${method}`,
    `Send ${method}?`,
  ];
  const hidden = guessed ? "text that is only guessed to be a token" : "one of your credentials";
  const note = shown === sent ? [] : [`${MASK} hides ${hidden}; it is sent as it is.`];
  const layout = (lines: string[]): string =>
    [
      serverLine(server),
      line,
      ...(asking.caughtBy ? [`Why     ${printableLine(rule)}`] : []),
      ...(lines.length > 0 ? lines : ["  (no arguments)"]),
      ...note,
    ].join("\n");
  return {
    ...aboutServer(server, signal),
    kind: "call",
    ...(method === "tools/call" ? { name, tool: subject } : { method }),
    ...(asking.caughtBy?.includes(FLOWS) && { aboutFlow: true }),
    rule,
    // A copy: the host's prompt must not be able to change what is sent.
    arguments: parseExact(stringifyExact(shown)) as Fields,
    title,
    text: layout(values.flatMap(shortLines)),
    fullText: layout(values.flat().map(([path, value]) => `  ${path}: ${value}`)),
  };
}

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
  const text = `${serverLine(server)}\nHost    ${printableLine(host)}, port ${port}\nIt can send there anything that it can read.`;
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
