/** `soba-gate/redact` */
import type { Transform } from "node:stream";
import { Redactor as Engine } from "./redactor.js";

export interface Redactor {
  /** Masks known values, values under telling keys, and tokens of a known shape. */
  text(text: string): string;
  /** A redacted copy, as plain data. */
  value(value: unknown): unknown;
  /** Takes UTF-8. The output does not depend on how the input is cut into chunks. */
  stream(): Transform;
  add(secret: string): void;
}

export function createRedactor({ secrets = [] }: { readonly secrets?: readonly string[] } = {}): Redactor {
  const engine = new Engine();
  for (const secret of secrets) engine.add(secret);
  return {
    text: engine.text,
    value: (value) => engine.value(value),
    stream: () => engine.stream(),
    add: (secret) => engine.add(secret),
  };
}
