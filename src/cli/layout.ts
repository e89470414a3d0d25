/** Fits text to a terminal. Anything that is not a terminal gets it unchanged. */
import { createRequire } from "node:module";
import type { WriteStream } from "node:tty";
import { styleText } from "node:util";
import { printable } from "../redact/printable.js";
import type { Line, Tone } from "../setup/screens/columns.js";

/** A line's indent, with its label if it is a table row. */
const HANGING = /^ *(?:\S+ {2,})?/;

export function paint(style: Tone, text: string, stream: WriteStream): string {
  return stream.isTTY && !process.env.NO_COLOR && stream.hasColors() ? styleText(style, text) : text;
}

/** A table's row is never wrapped, since it would lose its columns. */
export function painted(lines: readonly Line[], stream: WriteStream): string {
  const shown = lines.map((line) => {
    const parts = line.map((part) =>
      typeof part === "string" ? printable(part) : paint(part[1], printable(part[0]), stream),
    );
    return parts.length > 1 ? parts.join("") : wrap(parts.join(""), stream);
  });
  return shown.join("\n");
}

export function wrap(text: string, stream: WriteStream, margin = 0): string {
  if (!stream.isTTY) return text;
  const width = Math.max((stream.columns || 80) - margin, 30);
  return text
    .split("\n")
    .flatMap((line) => wrapLine(line, width, margin > 0))
    .join("\n");
}

/** Behind a margin even a long word is broken, or the terminal would start its rest at the left edge. */
function wrapLine(line: string, width: number, hard: boolean): string[] {
  const label = HANGING.exec(line)?.[0].slice(0, width / 3) ?? "";
  if (line.length <= width) return [line];
  // Its tables of Unicode take longer to load than most commands take to run.
  const { default: wrapAnsi }: typeof import("wrap-ansi") = createRequire(import.meta.url)("wrap-ansi");
  const rest = wrapAnsi(line.slice(label.length), width - label.length, { hard }).split("\n");
  return rest.map((part, index) => (index ? " ".repeat(label.length) : label) + part);
}

export function framed(text: string, gutter: string, style: "yellow" | "dim"): string {
  return wrap(text, process.stderr, gutter.length).replace(/^/gm, paint(style, gutter, process.stderr));
}
