/**
 * Advice that names one of our commands. The command stays data until the advice leaves the gateway, and is then
 * spelled for its reader: with the flags that mean this config, or as a `/mcp` command.
 */

export interface OwnCommand {
  /** What follows "soba-gate" and its global flags, such as `approve files`. */
  readonly line: string;
  /** It has to be run in a terminal, whichever host shows it. */
  readonly needsTerminal?: boolean;
}

export type Spelling = (command: OwnCommand) => string;

export class Hint {
  readonly parts: readonly (string | OwnCommand)[];

  constructor(parts: readonly (string | OwnCommand | Hint)[]) {
    this.parts = parts.flatMap((part) => (part instanceof Hint ? part.parts : part));
  }

  spelled(spelling: Spelling): string {
    return this.parts.map((part) => (typeof part === "string" ? part : spelling(part))).join("");
  }

  /** The same advice, with `change` applied to all of its text. */
  map(change: (text: string) => string): Hint {
    return new Hint(
      this.parts.map((part) => (typeof part === "string" ? change(part) : { ...part, line: change(part.line) })),
    );
  }

  toString(): string {
    return this.spelled(withFlags([]));
  }
}

/** A command whose meaning depends on which config it is for. */
export function cli(line: string, { needsTerminal = false } = {}): Hint {
  return new Hint([{ line, needsTerminal }]);
}

/** A template tag: advise`Run ${cli("status")}`. */
export function advise(texts: TemplateStringsArray, ...values: readonly (string | Hint)[]): Hint {
  return new Hint(texts.flatMap((text, index) => [text, values[index] ?? ""]));
}

export function sentences(all: readonly (string | Hint)[]): Hint {
  return new Hint(all.flatMap((sentence, index) => (index === 0 ? [sentence] : [" ", sentence])));
}

export function withFlags(flags: readonly string[]): Spelling {
  const quoted = flags.map((word) => (/^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`));
  return ({ line }) => ["soba-gate", ...quoted, line].join(" ");
}

/** A refusal is read by a model, which may have a shell and may have been hijacked. So its cure is put to the user. */
export function usersCure(command: Hint): Hint {
  return advise`Only the user may allow that. If they agree, they can run: ${command}`;
}
