/** Another host's local server. */
import { isAbsolute, relative } from "node:path";
import { GateError } from "../../base/errors.js";
import { mapValues } from "../../base/values.js";
import { isFilledByProgram, isScript } from "../../policy/config/placeholders.js";
import { record } from "./foreign.js";
import type { Keys } from "./keys.js";
import { convertPlaceholders, type Origin } from "./placeholders.js";

export type LocalLaunch = {
  readonly command: string;
  readonly args?: string[];
  readonly env?: Record<string, string>;
  readonly cwd?: string;
};

export function local(keys: Keys, origin: Origin): LocalLaunch {
  // Zed's command can be an object.
  const parts = keys.within("command");
  const line = parts ? [parts.text("path") ?? "", ...(parts.words("args") ?? [])] : commandLineOf(keys);
  if (!line[0]) throw new GateError("config_invalid", "It has no command and no URL.", "Add it by hand.");
  const env = parts?.texts("env") ?? keys.texts("env", "environment") ?? {};
  const cwd = directoryOf(keys, origin);
  const text = (value: string): string => convertPlaceholders(value, { ...origin, movedAway: cwd !== undefined });
  const [command = "", ...args] = line.map((word, index) => {
    if (isFilledByProgram(line, index, env)) return word;
    if (!isScript(line, index)) return text(word);
    // In a script, `$NAME` is the shell's own, and so is whatever the entry itself sets.
    return word.replace(/\$\{([^{}]*)\}|\{env:\w+\}/g, (whole, name) =>
      Object.hasOwn(env, name) ? whole : text(whole),
    );
  });
  const variables = { ...passedOn(keys, origin), ...mapValues(env, text) };
  return {
    command,
    ...(args.length > 0 && { args }),
    ...(Object.keys(variables).length > 0 && { env: variables }),
    ...(cwd && { cwd }),
  };
}

/** opencode's command is a list, and Cursor takes a whole command line. */
function commandLineOf(keys: Keys): string[] {
  const args = keys.words("args") ?? [];
  if (Array.isArray(keys.peek("command"))) return [...(keys.words("command") ?? []), ...args];
  const command = keys.text("command") ?? "";
  return args.length === 0 && /^[\w.-]+ [^"']+$/.test(command) ? command.trim().split(/ +/) : [command, ...args];
}

function directoryOf(keys: Keys, origin: Origin): string | undefined {
  const written = convertPlaceholders(keys.text("cwd") ?? ".", origin);
  const { projectRoot } = origin;
  const cwd = (projectRoot && isAbsolute(written) ? relative(projectRoot, written) : written) || ".";
  if (!isAbsolute(cwd) && !/^(\.\.|~)(\/|$)/.test(cwd)) return cwd === "." ? undefined : cwd;
  origin.losses.push('"cwd" is outside the project. Give its script by full path instead.');
  return undefined;
}

/** Codex's `env_vars`: each is a name, or a name with the machine that it is read on. */
function passedOn(keys: Keys, { losses }: Origin): Record<string, string> {
  const items = [keys.any("env_vars") ?? []]
    .flat()
    .map((item) => (typeof item === "string" ? { name: item } : record(item)));
  const names = items.flatMap(({ name, source = "local" }) => {
    if (typeof name === "string" && source === "local") return name;
    losses.push('An item of "env_vars" names no variable of this machine.');
    return [];
  });
  return Object.fromEntries(names.map((name) => [name, `\${ENV:${name}}`]));
}
