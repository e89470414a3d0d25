/** Other hosts' placeholders, and how each is written here. */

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

export const PROJECT_PLACEHOLDERS = ["workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR"];
const VARIABLE_KINDS = /^(?:env|localenv|input|inputs|secrets|user_config)$/i;

/** `variable` is absent where the placeholder stands for something else, such as a file's content. */
export function readPlaceholder(placeholder: string): { name: string; variable?: string; fallback?: string } {
  const inner = placeholder.replace(/^[$%{ ]+|[%} ]+$/g, "");
  const [, kind, name = "", fallback] = /^(?:(\w+)[:.](?![-=?]))?([\w./-]+)(?::?[-=](.*)|:?\?.*)?$/s.exec(inner) ?? [];
  if (name === "" || (kind !== undefined && !VARIABLE_KINDS.test(kind))) return { name: "" };
  const isOwnName = /^[A-Za-z_]\w*$/.test(name) && !/^(?:input|user_config)/.test(kind ?? "");
  return { name, variable: isOwnName ? name : variableNamed(name), fallback };
}

/** What to write here in place of another host's placeholder. A default may be a credential, so none is quoted. */
export function ourSpellingOf(placeholder: string): string {
  const { name, variable, fallback } = readPlaceholder(placeholder);
  if (variable === undefined) return "Put the value in a variable, and write ${ENV:NAME}.";
  if (PROJECT_PLACEHOLDERS.includes(name)) return 'For the project, write ".": a server starts there.';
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
