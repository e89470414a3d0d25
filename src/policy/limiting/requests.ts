/** Which HTTP requests may go to a host. One that the host could read as another is refused, not interpreted. */

import { GateError } from "../../base/errors.js";
import { fitsGlob, type Ruling } from "../calls.js";
import type { Entry } from "../config/entry.js";
import type { KeyPath } from "../config/source.js";
import { type HostRule, namesConnection, parseHostRule } from "../network.js";

export interface RequestRules {
  readonly host: HostRule;
  readonly written: string;
  readonly allowed: readonly string[];
}

export interface HttpRequest {
  readonly method: string;
  readonly target: string;
  readonly headerNames: readonly string[];
  /** It may be a form, and is compressed or in a character set in which its fields cannot be read. */
  readonly hidesForm?: boolean;
  /** Known only once its body is under way. */
  readonly formOverrides?: boolean;
}

const OVERRIDING_HEADER =
  /^(upgrade|(x-)?(http-)?method(-override)?|x-(original|rewrite|forwarded)-(url|uri|method|prefix))$/;
const OVERRIDING_NAME = String.raw` ?([_. ]method|\$(http)?method|\$?_?http_?method|(x[-_])?(http[-_])?method[-_]override)\b(?![-.])`;
const OVERRIDING_KEY = new RegExp(`(^|[&;])${OVERRIDING_NAME}`, "i");
const OVERRIDING_PART = new RegExp(
  String.raw`([:;]\s?name\*?\s?=\s?([\w-]{0,16}'\w{0,8}')?|content-id:\s?)["'<]?${OVERRIDING_NAME}`,
  "i",
);
const METHOD_IN_ANY_SPELLING = /(?:m|%[46]d)(?:e|%[46]5)(?:t|%[57]4)(?:h|%[46]8)(?:o|%[46]f)(?:d|%[46]4)/i;
const LONGEST_FIELD_NAME = 128;
const AMBIGUOUS_PATH = /%(2e|2f|5c|25|3b|3f|23|[01].)|[^!-~]|[\\;#]|\/\/|\/\.+(\/|$|%20)/i;

export function requestRulesOf({ permissions, transport }: Entry, place: (path: KeyPath) => string): RequestRules[] {
  return Object.entries(permissions.requests ?? {}).map(([written, allowed]) => {
    const host = parseHostRule(written);
    if (host && transport === "stdio") return { host, written, allowed };
    const [cause, hint] = host
      ? ["A remote server makes its requests elsewhere.", 'Use "rules" on its tools instead.']
      : ["This is not a host.", 'Write "api.example.com" or "localhost:8080", with no scheme or path.'];
    throw new GateError("config_invalid", `${place(["permissions", "requests", written])}: ${cause}`, hint);
  });
}

export function rulesAt(rules: readonly RequestRules[], host: string, port: number): RequestRules[] {
  return rules.filter((each) => namesConnection(each.host, host, port));
}

/** `rules` are those for the request's host. Each must let it through. */
export function ruleOnRequest(rules: readonly RequestRules[], request: HttpRequest): Ruling {
  const { method, target, headerNames, formOverrides } = request;
  const [path = "", query = ""] = target.split(/\?(.*)/s);
  const segments = path.startsWith("/") && !AMBIGUOUS_PATH.test(path) ? decoded(path)?.split("/") : undefined;
  const overridden =
    formOverrides ||
    overridesMethod(asFormText(query)) ||
    headerNames.some((name) => OVERRIDING_HEADER.test(name.toLowerCase().replaceAll("_", "-")));
  const about = (each = rules[0]): string => `permissions.requests "${each?.written}"`;
  if (!segments) return { verdict: "deny", rule: `${about()}: the path is ambiguous` };
  if (overridden) return { verdict: "deny", rule: `${about()}: it overrides the method or path, or upgrades` };
  if (request.hidesForm) return { verdict: "deny", rule: `${about()}: the form is encoded, and cannot be checked` };
  const matching = rules.map(({ allowed }) => allowed.find((pattern) => admits(pattern, method, segments)));
  if (matching.includes(undefined)) return { verdict: "deny", rule: about(rules[matching.indexOf(undefined)]) };
  return { verdict: "allow", rule: `${about()}: ${matching[0]}` };
}

/** Decodes a query, or part of a form. Runs of space shrink to one, so that padding cannot push a field's name away from its "=". */
function asFormText(text: string): string {
  return text
    .replace(/%([0-7][\da-f])/gi, (_, code) => String.fromCharCode(Number.parseInt(code, 16)))
    .replace(/[\s+]{2,}|[^\S \n]|\+/g, (run) => (run.includes("\n") ? "\n" : " "));
}

/** Reads a form as it passes. The function takes each piece, and says whether a field now overrides the method. */
export function formReader(): (piece: string) => boolean {
  let tail = "";
  return (piece) => {
    const mayName = [tail + piece.slice(0, LONGEST_FIELD_NAME), piece].some((text) =>
      METHOD_IN_ANY_SPELLING.test(text),
    );
    // Most of an upload names no method, and then only its end matters, as the start of what comes next.
    const end = mayName ? "" : asFormText(piece.slice(-2 * LONGEST_FIELD_NAME));
    // Its first two characters may be the rest of an escape.
    const isSkipped = end.length > LONGEST_FIELD_NAME + 2;
    const decoded = isSkipped ? end : asFormText(tail + piece);
    tail = decoded.slice(-LONGEST_FIELD_NAME);
    return !isSkipped && overridesMethod(decoded);
  };
}

/** Many frameworks take the method from a field. */
function overridesMethod(formText: string): boolean {
  return OVERRIDING_KEY.test(formText) || OVERRIDING_PART.test(formText);
}

function admits(pattern: string, method: string, segments: readonly string[]): boolean {
  const [wanted, path = ""] = pattern.split(" ");
  const parts = path.split("/");
  const open = parts.at(-1) === "**" && parts.pop();
  return (
    (wanted === "*" ? method !== "TRACE" && method !== "CONNECT" : wanted === method) &&
    (open ? segments.length >= parts.length : segments.length === parts.length) &&
    parts.every(
      (part, index) => (part === "") === (segments[index] === "") && fitsGlob(part, segments[index] as string),
    )
  );
}

function decoded(path: string): string | undefined {
  try {
    const text = decodeURIComponent(path);
    // Some servers fold a full-width dot or slash into the plain one.
    return text.normalize("NFKC").split(/[./\\]/).length === text.split(/[./\\]/).length ? text : undefined;
  } catch {
    return undefined;
  }
}
