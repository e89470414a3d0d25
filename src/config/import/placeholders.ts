/** Other hosts' placeholders, as ours. No variable's value is ever written. */
import { basename } from "node:path";

export interface Origin {
  readonly projectRoot: string;
  readonly isSet: (variable: string) => boolean;
  /** Whether the server runs somewhere other than the project's root, so that "." would not mean that. */
  readonly movedAway: boolean;
  readonly notes: string[];
}

const PLACEHOLDER = /\$\{(?:(\w+):(?!-))?([\w./-]+)(?::-([^}]*))?\}/g;

export function convertPlaceholders(text: string, { projectRoot, isSet, movedAway, notes }: Origin): string {
  return text.replace(
    PLACEHOLDER,
    (whole, kind: string | undefined, name: string, fallback: string | undefined, at: number) => {
      if (kind === "input") return `\${ENV:${variableNamed(name)}}`;
      if (kind !== undefined && kind.toLowerCase() !== "env") {
        notes.push(`${whole} has no equivalent, and is left as text.`);
        return whole;
      }
      if (["workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR"].includes(name))
        return at === 0 && !movedAway ? "." : projectRoot;
      if (name === "workspaceFolderBasename") return basename(projectRoot);
      if (name === "userHome") return at === 0 ? "~" : "${ENV:HOME}";
      if (name === "pathSeparator" || name === "/") return "/";
      if (fallback === undefined || isSet(name)) return `\${ENV:${name}}`;
      notes.push(`${name} is not set, so its default is written in its place.`);
      return fallback;
    },
  );
}

export function variableNamed(label: string): string {
  return label
    .replace(/([a-z\d])([A-Z])/g, "$1_$2")
    .replace(/\W+/g, "_")
    .replace(/^(?=\d)/, "_")
    .toUpperCase();
}
