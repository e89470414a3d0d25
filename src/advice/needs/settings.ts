/** An entry's `args` and `env` as named values, which is all that can be known of a program that has not run. */

export interface Setting {
  /** The variable or flag as written, or "" for an operand. */
  readonly label: string;
  /** The label's words in lower case, with one space between them: "db path" for `--dbPath` and `DB_PATH`. */
  readonly name: string;
  readonly value: string;
}

export function settingsOf(args: readonly string[], env: Readonly<Record<string, string>>): Setting[] {
  const isFlag = (word = ""): boolean => /^--?[a-z][\w.-]*$/i.test(word);
  const fromArgs = args.map((word, index) => {
    const [, label, value] = /^(-{0,2}[a-z][\w.-]*)=(.*)$/is.exec(word) ?? [];
    // A connection string such as "host=a port=1" also starts like an assignment.
    if (label && value !== undefined && (isFlag(label) || !/[ ;][\w ]+=/.test(value))) return setting(label, value);
    if (isFlag(word)) return setting(word, args[index + 1] === "false" ? "false" : "");
    return setting(isFlag(args[index - 1]) ? (args[index - 1] as string) : "", word);
  });
  return [...fromArgs, ...Object.entries(env).map(([label, value]) => setting(label, value))];
}

export function whereIs({ label }: Setting): string {
  return label ? `named by ${label}` : "named in its args";
}

function setting(label: string, value: string): Setting {
  const name = label.replace(/([a-z])([A-Z])/g, "$1 $2").toLowerCase();
  return { label, name: name.replace(/[^a-z\d]+/g, " ").trim(), value: value.trim() };
}
