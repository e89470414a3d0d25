export const MASK = "[REDACTED]";

/** A credential that prints, serialises and inspects as a mask. Every use of the value is a visible `reveal()`. */
export class Secret {
  readonly #value: string;

  constructor(value: string) {
    this.#value = value;
  }

  reveal(): string {
    return this.#value;
  }

  toString(): string {
    return MASK;
  }

  toJSON(): string {
    return MASK;
  }
}
