/** Other hosts' placeholders, as ours. No variable's value is ever written. */
import { basename } from "node:path";
import type { KnownHost } from "../hosts/table.js";

/** What an entry is converted for. */
export interface Surroundings {
  /** Absent for a server that runs in every project. */
  readonly projectRoot: string | undefined;
  readonly host?: KnownHost;
  readonly isSet: (variable: string) => boolean;
}

/** One conversion under way, and what it has to report. */
export interface Origin extends Surroundings {
  /** Whether the server runs somewhere other than the project's root, so that "." would not mean that. */
  readonly movedAway: boolean;
  readonly notes: string[];
  readonly losses: string[];
  readonly spellings: Map<string, string>;
}

/** Matches ours too. `$NAME` and `%NAME%` count only as words of their own: a password may hold such characters. */
export const FOREIGN_PLACEHOLDER = new RegExp(
  [
    String.raw`\$\{\{ *\w+\.[\w.-]+ *\}\}`,
    String.raw`\$\{[^{}]{1,200}\}`,
    String.raw`\{(?:env|file):[^{}]{1,200}\}`,
    String.raw`(?<=^|[\s=:/])(?:\$(?:env:\w+|[A-Z_][A-Z\d_]*)|%[A-Z_]{3,}%)(?=$|[\s/:@&\\])`,
  ].join("|"),
  "g",
);

const PROJECT = ["workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR"];
const VARIABLE_KINDS = /^(?:env|localenv|input|inputs|secrets|user_config)$/i;

/** `variable` is absent where the placeholder stands for something else, such as a file's content. */
function read(placeholder: string): { name: string; variable?: string; fallback?: string } {
  const inner = placeholder.replace(/^[$%{ ]+|[%} ]+$/g, "");
  const [, kind, name = "", fallback] = /^(?:(\w+)[:.](?![-=?]))?([\w./-]+)(?::?[-=](.*)|:?\?.*)?$/s.exec(inner) ?? [];
  if (name === "" || (kind !== undefined && !VARIABLE_KINDS.test(kind))) return { name: "" };
  const isOwnName = /^[A-Za-z_]\w*$/.test(name) && !/^(?:input|user_config)/.test(kind ?? "");
  return { name, variable: isOwnName ? name : variableNamed(name), fallback };
}

export function convertPlaceholders(text: string, origin: Origin): string {
  const { projectRoot, host, isSet, movedAway, notes, losses, spellings } = origin;
  // A host that needs no braces expands a variable anywhere in a word, if it is set.
  const braced =
    host?.placeholder === "$NAME"
      ? text.replace(/\$(\w+)/g, (bare, name) => (isSet(name) ? `\${${name}}` : bare))
      : text;
  return braced.replace(FOREIGN_PLACEHOLDER, (whole, at: number) => {
    const lost = (): string => {
      losses.push(`${whole} has no equivalent here. ${ourSpellingOf(whole)}`);
      return whole;
    };
    const { name, variable, fallback } = read(whole);
    if (variable === undefined) return lost();
    if (PROJECT.includes(name)) return !movedAway && (at === 0 || !projectRoot) ? "." : (projectRoot ?? lost());
    if (name === "workspaceFolderBasename") return projectRoot ? basename(projectRoot) : lost();
    if (name === "userHome") return at === 0 ? "~" : "${ENV:HOME}";
    if (name === "pathSeparator" || name === "/") return "/";
    if (fallback !== undefined && !isSet(variable)) {
      notes.push(`${variable} is not set, so its default is written in its place.`);
      return fallback;
    }
    if (fallback !== undefined || whole.startsWith("${input:")) spellings.set(variable, whole);
    return `\${ENV:${variable}}`;
  });
}

/** What to write here in place of another host's placeholder. A default may be a credential, so none is quoted. */
export function ourSpellingOf(placeholder: string): string {
  const { name, variable, fallback } = read(placeholder);
  if (variable === undefined) return "Put the value in a variable, and write ${ENV:NAME}.";
  if (PROJECT.includes(name)) return 'For the project, write ".": a server starts there.';
  if (name === "userHome") return 'For your home, write "~" or ${ENV:HOME}.';
  if (["workspaceFolderBasename", "pathSeparator", "/"].includes(name)) return "Write the value itself.";
  return `For the variable, write \${ENV:${variable}}${fallback === undefined ? "" : ", which takes no default"}.`;
}

export function variableNamed(label: string): string {
  return label
    .replace(/([a-z\d])([A-Z])/g, "$1_$2")
    .replace(/\W+/g, "_")
    .replace(/^(?=\d)/, "_")
    .toUpperCase();
}
