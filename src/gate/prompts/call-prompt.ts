/**
 * The wording of the prompt for a request. A host may show only its first lines, each cut to the screen. So the title
 * names the act, and then come its arguments on one line, the reason, and any address that an outsider supplied.
 */

import { parseExact, stringifyExact } from "../../base/json.js";
import { FLOWS } from "../../policy/limiting/flows.js";
import { isRecipient, recipientsFirst, recipientsIn } from "../../policy/limiting/recipients.js";
import { keyText, type Leaf, leaves, lineOf } from "../../redact/layout.js";
import { printableLine } from "../../redact/printable.js";
import { type Sanitizer, shorten } from "../../redact/sanitizer.js";
import { MASK } from "../../redact/secret.js";
import type { PromptRequest } from "../api.js";
import type { Proposal } from "../approval/proposal.js";
import type { Sighting } from "../flows/sightings.js";
import { aboutServer, SHOWN_CHARACTERS, serverLine } from "./wording.js";

const SHOWN_VALUES_PER_ARGUMENT = 20;
const MOST_SIGHTINGS = 3;
/** What fits after a label, on a screen of 80 columns that a host has put a frame around. */
const SUMMARY_WIDTH = 64;
const SHORTEST_ITEM = 24;

type Fields = Readonly<Record<string, unknown>>;

interface AskedAbout {
  readonly method: string;
  readonly subject?: string;
  /** What a model calls it. */
  readonly name?: string;
  readonly arguments: Fields;
  readonly rule: string;
  /** The rules that caught this very request. */
  readonly caughtBy?: readonly string[];
  readonly bySite?: boolean;
  sightingIn?(text: string): Sighting | undefined;
}

const TITLES: Readonly<Record<string, (subject: string, id: string) => string>> = {
  "tools/call": (tool, id) => `Run ${tool} on ${id}?`,
  "prompts/get": (prompt, id) => `Get the prompt ${prompt} from ${id}?`,
  "resources/read": (_, id) => `Read this resource from ${id}?`,
  "sampling/createMessage": (_, id) => `Let ${id} use your model?`,
};

/** For the rules whose name says too little. */
const REASONS: Readonly<Record<string, string>> = {
  trustMode: 'its trustMode is "dangerous", so each call asks',
  "permissions.sampling": "it wants your model to answer this, at your cost",
};

export function callPrompt(
  server: Proposal,
  asking: AskedAbout,
  sanitizer: Sanitizer,
  signal?: AbortSignal,
): PromptRequest {
  const { method, subject = "", name = method, bySite = false } = asking;
  const isCall = method === "tools/call";
  const rule = sanitizer.account(asking.rule);
  const sent = method === "resources/read" ? { uri: subject } : asking.arguments;
  const { shown, guessed } = sanitizer.review(sent);
  const byArgument = Object.entries(shown).map(([key, value]) => leaves(keyText(key), value));
  const values = byArgument.flat();
  const ordered = recipientsFirst(values);
  const sightings = sightingsIn(ordered, asking);
  const { summary, isWhole } = summarised(ordered);
  const hidden = guessed ? "text that is only guessed to be a token" : "one of your credentials";
  const layout = (lines: readonly string[]): string =>
    [
      `With    ${summary}`,
      `Why     ${printableLine(REASONS[rule] ?? rule)}`,
      ...new Set(sightings.map(sightingLine)),
      ...(isWhole ? [] : lines),
      ...(shown === sent ? [] : [`${MASK} hides ${hidden}; it is sent as it is.`]),
      serverLine(server),
    ].join("\n");
  const recipient = isCall ? recipientsIn(values, bySite).map(lineOf).join(", ") : "";
  return {
    ...aboutServer(server, signal),
    kind: "call",
    ...(isCall ? { name, tool: subject } : { method }),
    ...(asking.caughtBy?.includes(FLOWS) && { aboutFlow: true }),
    // That answer is offered only if all that it is bound to can be shown.
    ...(recipient !== "" && recipient.length <= SHOWN_CHARACTERS && { recipient }),
    rule,
    // A copy: the host's prompt must not be able to change what is sent.
    arguments: parseExact(stringifyExact(shown)) as Fields,
    title: TITLES[method]?.(keyText(subject), server.entry.id) ?? `Send ${method}?`,
    text: layout(byArgument.flatMap(shortLines)),
    fullText: layout(values.map((leaf) => `  ${lineOf(leaf)}`)),
  };
}

function sightingsIn(values: readonly Leaf[], { sightingIn }: AskedAbout): Sighting[] {
  return values.flatMap(([, value]) => sightingIn?.(value) ?? []).slice(0, MOST_SIGHTINGS);
}

function sightingLine({ address, from }: Sighting): string {
  return printableLine(`Note    ${clipped(address, SUMMARY_WIDTH)} first appeared in ${from}, which is untrusted`);
}

/** As many values as fit on one line, in their order. It says how many do not. */
function summarised(values: readonly Leaf[]): { summary: string; isWhole: boolean } {
  const items = values.map(lineOf);
  const recipients = values.filter(isRecipient).length;
  const whole = items.join(", ");
  if (whole.length <= SUMMARY_WIDTH) return { summary: whole || "no arguments", isWhole: true };
  const line = (count: number, length: number): string => {
    // A recipient is shortened only if it is alone on the line.
    const shown = items
      .slice(0, count)
      .map((item, index) => clipped(item, count > 1 && index < recipients ? SUMMARY_WIDTH : length));
    const more = count < recipients ? `+${recipients - count} MORE RECIPIENTS` : `+${items.length - count} more`;
    return [...shown, ...(count < items.length ? [more] : [])].join(", ");
  };
  let count = 1;
  while (count < items.length && line(count + 1, SHORTEST_ITEM).length <= SUMMARY_WIDTH) count++;
  let length = SUMMARY_WIDTH;
  while (line(count, length).length > SUMMARY_WIDTH) length--;
  return { summary: line(count, length), isWhole: false };
}

/** Keeps both ends, since an address ends in the domain that gets it. Of a URL it keeps the end of the host. */
function clipped(text: string, length: number): string {
  if (text.length <= length) return text;
  const [upToPath] = /^[^"]*"\w+:\/\/[^/?#\\"]*(?=[/?#])/.exec(text) ?? [];
  if (!upToPath) return withoutMiddle(text, length, Math.floor(length / 3));
  return upToPath.length < length
    ? withoutMiddle(text, length, 0)
    : withoutMiddle(`${upToPath}…`, length, Math.floor(length / 2));
}

function withoutMiddle(text: string, length: number, tail: number): string {
  // A cut may fall inside a character.
  return `${text.slice(0, length - tail - 1)}…${text.slice(text.length - tail)}`.replace(/\p{Cs}/gu, "…");
}

function shortLines(values: Leaf[]): string[] {
  const lines = values
    .slice(0, SHOWN_VALUES_PER_ARGUMENT)
    .map(([path, value]) => `  ${shorten(path, SHOWN_CHARACTERS)}: ${shorten(value, SHOWN_CHARACTERS)}`);
  const more = values.length - lines.length;
  return more > 0 ? [...lines, `  […${more} more values…]`] : lines;
}
