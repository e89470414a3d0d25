/** Takes literal credentials out of a new entry, since the config file is meant to be committed. */
import { credentialsIn, isCredential } from "../../redact/credentials.js";
import { Secret } from "../../redact/secret.js";
import { type Fields, record, words } from "./foreign.js";
import { variableNamed } from "./placeholders.js";

export class Literals {
  /** What the new placeholders stand for. */
  readonly found = new Map<string, Secret>();
  readonly #isTaken: (variable: string, value: string) => boolean;

  constructor(isTaken: (variable: string, value: string) => boolean) {
    this.#isTaken = isTaken;
  }

  lift(id: string, entry: Fields): Fields {
    const within = (text: string, around = text): string =>
      credentialsIn(around)
        .filter((secret) => !secret.includes("${") && !/^[A-Za-z]+ \S+$/.test(secret))
        .sort((a, b) => b.length - a.length)
        .reduce(
          (rest, secret) =>
            rest.includes(secret) ? rest.replaceAll(secret, this.#placeholder(id, `${id}_SECRET`, secret)) : rest,
          text,
        );
    const named = (block: unknown, label: (name: string) => string): Fields =>
      Object.fromEntries(
        Object.entries(record(block)).map(([name, written]) => {
          const [, scheme = "", value = ""] = /^((?:Bearer|Basic|Token) )?(.*)$/is.exec(String(written)) ?? [];
          const whole = !value.includes("${") && isCredential(name, value);
          return [name, whole ? scheme + this.#placeholder(id, label(name), value) : within(String(written))];
        }),
      );
    const args = words(entry.args);
    return {
      ...entry,
      ...(entry.args !== undefined && { args: args.map((argument) => within(within(argument, args.join(" ")))) }),
      ...(entry.env !== undefined && { env: named(entry.env, (name) => name) }),
      ...(entry.url !== undefined && { url: within(String(entry.url)) }),
      ...(entry.headers !== undefined && {
        headers: named(
          entry.headers,
          (name) => `${id}_${name.replace(/^authorization$/i, "token").replace(/^x-/i, "")}`,
        ),
      }),
    };
  }

  /** Two servers often use one name for different tokens, and neither may get the other's. */
  #placeholder(id: string, label: string, value: string): string {
    for (let attempt = 0; ; attempt++) {
      const prefixed = label.startsWith(`${id}_`) ? label : `${id}_${label}`;
      const name = variableNamed([label, prefixed][attempt] ?? `${prefixed}_${attempt}`);
      if ((this.found.get(name)?.reveal() ?? value) !== value || this.#isTaken(name, value)) continue;
      this.found.set(name, new Secret(value));
      return `\${ENV:${name}}`;
    }
  }
}
