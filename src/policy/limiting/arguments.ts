/**
 * Rules on a call's arguments. They only ever ask or deny, and whatever cannot be judged counts against the call:
 * a missing value, one of another type, an empty list, a path that can be read in two ways.
 */

import { isRecord } from "../../base/values.js";
import { fitsGlob, type Ruling } from "../calls.js";
import type { ArgumentRule, Condition } from "../config/schema/limiting.js";
import { isWithin } from "../paths.js";

export interface Paths {
  /** Where a folder that a rule names is. */
  folder(written: string): string;
  /** Everywhere that a server might take this path to lead. Empty if that cannot be told. */
  readings(value: string): string[];
  /** Where else it could lead, if the server has a root of its own that holds `folder`. Enough to catch a call. */
  guesses(value: string, folder: string): string[];
}

type Match = "yes" | "no" | "unknown";

export function ruleOnArguments(rules: readonly ArgumentRule[], tool: string, args: object, paths: Paths): Ruling[] {
  return rules.flatMap((rule, index) => {
    if (!fitsGlob(rule.tool.toLowerCase(), tool.toLowerCase())) return [];
    const matches = (key: "when" | "unless"): Match[][] =>
      Object.entries(rule[key] ?? {}).map(([name, condition]) =>
        valuesAt(args, name).map((value) => match(value, condition, paths, key === "when")),
      );
    const caught = matches("when").every((items) => items.some((each) => each !== "no"));
    const excused = rule.unless && matches("unless").every((items) => items.every((each) => each === "yes"));
    const words = inWords(rule);
    return caught && !excused
      ? { verdict: rule.then, rule: `permissions.rules[${index}] (${words})`, caughtBy: [words] }
      : [];
  });
}

/** A denial wins. Otherwise one question names every rule that asks. */
export function tightened(byName: Ruling, catches: readonly Ruling[]): Ruling {
  if (byName.verdict === "deny" || catches.length === 0) return byName;
  const rule = catches.map((each) => each.rule).join("; ");
  return (
    catches.find(({ verdict }) => verdict === "deny") ?? {
      verdict: "ask",
      rule,
      caughtBy: catches.flatMap(({ caughtBy = [] }) => caughtBy),
    }
  );
}

export function inWords({ tool, when, unless }: ArgumentRule): string {
  const clause = (word: string, conditions: ArgumentRule["when"]): string[] => {
    const parts = Object.entries(conditions ?? {}).map(([name, condition]) =>
      isUnder(condition)
        ? `${name} is under ${[condition.under].flat().join(" or ")}`
        : `${name} is ${[condition].flat().map(String).join(" or ")}`,
    );
    return parts.length > 0 ? [`${word} ${parts.join(" and ")}`] : [];
  };
  return [tool, ...clause("when", when), ...clause("unless", unless)].join(" ");
}

/** `files.path` is the `path` of each of `files`. Never empty: what is missing is one undefined value. */
function valuesAt(holder: unknown, name: string | undefined): unknown[] {
  if (Array.isArray(holder)) return holder.length > 0 ? holder.flatMap((item) => valuesAt(item, name)) : [undefined];
  if (name === undefined) return [holder];
  const [first = "", rest] = name.split(/\.(.*)/s);
  const members = isRecord(holder) ? Object.entries(holder) : [];
  const under = (key: string, inner: string | undefined): unknown[] =>
    members.filter(([written]) => sameKey(written, key)).flatMap(([, value]) => valuesAt(value, inner));
  const isMissing = !members.some(([written]) => written === name || written === first);
  return [
    ...(isMissing ? [undefined] : []),
    ...under(first, rest),
    ...(rest === undefined ? [] : under(name, undefined)),
  ];
}

/** Go reads `Owner` as `owner`, and protobuf reads `repoName` as `repo_name`, so each such key is judged too. */
function sameKey(a: string, b: string): boolean {
  const plain = (key: string): string => folded(key).replace(/[-_]/g, "");
  return plain(a) === plain(b);
}

/** Servers and file systems may take a decomposed accent, the Kelvin sign or another case for the same letter. */
function folded(text: string): string {
  return text.normalize("NFKC").toUpperCase().toLowerCase();
}

/** `loosely` is for a condition that catches a call: there, case, Unicode form and surrounding space make no difference. */
function match(value: unknown, condition: Condition, paths: Paths, loosely: boolean): Match {
  const fold = (text: string): string => (loosely ? folded(text).trim() : text);
  if (isUnder(condition)) {
    if (typeof value !== "string") return "unknown";
    const folders = [condition.under].flat().map(paths.folder);
    const isInside = (path: string): boolean => folders.some((folder) => isWithin(fold(folder), fold(path)));
    const inside = paths.readings(value).map(isInside);
    if (new Set(inside).size !== 1) return "unknown";
    if (inside[0]) return "yes";
    return loosely && folders.some((folder) => paths.guesses(value, folder).some(isInside)) ? "unknown" : "no";
  }
  const comparable = [condition]
    .flat()
    .filter((each) => (each === null || value === null ? each === value : typeof each === typeof value));
  if (comparable.length === 0) return "unknown";
  return comparable.some((each) =>
    typeof each === "string" ? fitsGlob(fold(each), fold(value as string)) : each === value,
  )
    ? "yes"
    : "no";
}

function isUnder(condition: Condition): condition is Extract<Condition, { under: unknown }> {
  return isRecord(condition);
}
