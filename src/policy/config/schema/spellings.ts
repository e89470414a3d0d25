/** Brings an entry as people write it to the one spelling that the schema knows. */
import type { Node } from "jsonc-parser";
import type { GateError } from "../../../base/errors.js";
import { isRecord, mapValues } from "../../../base/values.js";
import type { Entry } from "../entry.js";
import { FOREIGN_PLACEHOLDER, ourSpellingOf } from "../foreign-placeholders.js";
import { namesIn } from "../placeholders.js";
import type { KeyPath } from "../source.js";

export type Problem = (path: KeyPath, cause: string, hint: string, node?: Node) => GateError;

const TRANSPORTS: Readonly<Record<string, Entry["transport"]>> = {
  sse: "sse",
  stdio: "stdio",
  local: "stdio",
  http: "streamableHttp",
  streamablehttp: "streamableHttp",
  remote: "streamableHttp",
};

export function canonical(written: Record<string, unknown>, problem: Problem): Record<string, unknown> {
  const { type: _, disabled, ...entry } = written;
  if (disabled !== undefined) {
    if (typeof disabled !== "boolean") throw problem(["disabled"], "This must be true or false.", "Remove the quotes.");
    if (entry.enabled === disabled) throw problem(["disabled"], 'This contradicts "enabled".', "Keep one of the two.");
    entry.enabled ??= !disabled;
  }
  if (typeof entry.command === "object" && entry.command !== null && entry.url === undefined) {
    const hint = 'Write "command": "program", with the rest in "args": ["…"] and "env": { }.';
    throw problem(["command"], "This must be the program alone, in quotes.", hint);
  }
  // Such a URL is invalid in any case, and this says why.
  const unexpanded =
    typeof entry.url === "string" && entry.command === undefined ? foreignOrigin(entry.url) : undefined;
  if (unexpanded) throw problem(["url"], "This is another agent's placeholder.", ourSpellingOf(unexpanded));
  if (Array.isArray(entry.args)) entry.args = entry.args.map(asText);
  for (const key of ["env", "headers"]) {
    const values = entry[key];
    if (isRecord(values)) entry[key] = mapValues(values, asText);
  }
  return { ...entry, transport: transportOf(written, problem) };
}

function transportOf(entry: Record<string, unknown>, problem: Problem): string {
  const [first, second] = ["transport", "type"]
    .filter((key) => entry[key] !== undefined)
    .map((key) => {
      const spelling = String(JSON.stringify(entry[key]))
        .toLowerCase()
        .replace(/[-_ "]/g, "");
      if (Object.hasOwn(TRANSPORTS, spelling)) return TRANSPORTS[spelling];
      throw problem([key], "Unknown transport.", 'Write "stdio", "streamableHttp" or "sse".');
    });
  if (second && second !== first) throw problem(["type"], 'This contradicts "transport".', "Keep one of the two.");
  if (first) return first;
  if (entry.url !== undefined && entry.command !== undefined) {
    throw problem(["url"], 'The entry has both "command" and "url".', 'Keep one, or set "transport".');
  }
  return entry.url === undefined ? "stdio" : "streamableHttp";
}

function foreignOrigin(url: string): string | undefined {
  return URL.canParse(url) || namesIn(url).length > 0 ? undefined : url.match(FOREIGN_PLACEHOLDER)?.[0];
}

function asText(value: unknown): unknown {
  return typeof value === "number" || typeof value === "boolean" ? String(value) : value;
}
