/** Reads another host's entry key by key, so that what was never read can be reported. */
import { GateError } from "../../base/errors.js";
import { isRecord, mapValues } from "../../base/values.js";
import type { Fields } from "./foreign.js";

export class Keys {
  readonly #fields: Fields;
  readonly #prefix: string;
  readonly #read = new Set<string>();
  readonly #inner: Keys[] = [];

  constructor(fields: Fields, prefix = "") {
    this.#fields = fields;
    this.#prefix = prefix;
  }

  /** Dotted, for those inside an object. A key that says nothing is not among them. */
  get unread(): string[] {
    const own = Object.keys(this.#fields).filter((key) => !this.#read.has(key) && !isBlank(this.#fields[key]));
    return [...own.map((key) => this.#prefix + key), ...this.#inner.flatMap(({ unread }) => unread)];
  }

  peek(key: string): unknown {
    return this.#fields[key] ?? undefined;
  }

  /** Each of these readers takes the first of the spellings that is there, and refuses a value of another type. */
  any(...spellings: string[]): unknown {
    return this.#take(spellings, "", (value) => value);
  }

  text(...spellings: string[]): string | undefined {
    return this.#take(spellings, "text", asText);
  }

  flag(...spellings: string[]): boolean | undefined {
    return this.#take(spellings, "true or false", (value) => (typeof value === "boolean" ? value : undefined));
  }

  words(...spellings: string[]): string[] | undefined {
    return this.#take(spellings, "a list of words", (value) => {
      const items = Array.isArray(value) ? value.map(asText) : [undefined];
      return items.includes(undefined) ? undefined : (items as string[]);
    });
  }

  /** A name that is set to null is left out. */
  texts(...spellings: string[]): Record<string, string> | undefined {
    return this.#take(spellings, "an object of texts", (value) => {
      if (!isRecord(value)) return undefined;
      const texts = mapValues(Object.fromEntries(Object.entries(value).filter(([, item]) => item !== null)), asText);
      return Object.values(texts).includes(undefined) ? undefined : (texts as Record<string, string>);
    });
  }

  /** The keys of the object under `key`, if there is one. */
  within(key: string): Keys | undefined {
    const value = this.peek(key);
    if (!isRecord(value)) return undefined;
    this.#read.add(key);
    this.#inner.push(new Keys(value, `${this.#prefix}${key}.`));
    return this.#inner.at(-1);
  }

  #take<T>(spellings: string[], type: string, read: (value: unknown) => T | undefined): T | undefined {
    const key = spellings.find((each) => this.peek(each) !== undefined);
    if (key === undefined) return undefined;
    this.#read.add(key);
    const value = read(this.peek(key));
    if (value !== undefined) return value;
    throw new GateError(
      "config_invalid",
      `Its "${this.#prefix}${key}" is not ${type}.`,
      "Fix that in the agent's config file.",
    );
  }
}

function asText(value: unknown): string | undefined {
  return ["string", "number", "boolean"].includes(typeof value) ? String(value) : undefined;
}

function isBlank(value: unknown): boolean {
  return value === null || value === "" || (typeof value === "object" && Object.keys(value).length === 0);
}
