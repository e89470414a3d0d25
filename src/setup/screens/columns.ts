/** Tables with a row for each server. */
import { relative } from "node:path";
import { isWithin, type Places } from "../../policy/paths.js";
import { printableLine } from "../../redact/printable.js";

export type Tone = "red" | "yellow" | "green" | "bold" | "dim";

/** A line of text that is safe to print, in parts that a terminal may colour. */
export type Line = readonly (string | readonly [text: string, tone: Tone])[];

export interface TableRow {
  readonly cells: Line;
  /** These go under it. */
  readonly notes?: readonly string[];
}

const GAP = 2;
/** A longer cell pushes its own row's others aside, and no other row's. */
const WIDEST = 28;

export function columns(headings: readonly string[], rows: readonly TableRow[]): Line[] {
  const all: TableRow[] = [{ cells: headings.map((heading) => [heading, "bold"] as const) }, ...rows];
  const textOf = (cell: Line[number] = ""): string => printableLine(typeof cell === "string" ? cell : cell[0]);
  const widths = headings.map((_, at) =>
    Math.min(WIDEST, Math.max(...all.map(({ cells }) => textOf(cells[at]).length))),
  );
  return all.flatMap(({ cells, notes = [] }) => [
    cells.map((cell, at) => {
      const isLast = cells.slice(at + 1).every((later) => textOf(later) === "");
      const text = isLast ? textOf(cell) : textOf(cell).padEnd(widths[at] ?? 0) + " ".repeat(GAP);
      return typeof cell === "string" ? text : ([text, cell[1]] as const);
    }),
    ...notes.map((note) => [`  ${printableLine(note)}`]),
  ]);
}

export function short(path: string, { home, projectRoot }: Places): string {
  const inProject = isWithin(projectRoot, path) && !isWithin(projectRoot, home);
  return printableLine(
    inProject ? relative(projectRoot, path) : isWithin(home, path) ? `~/${relative(home, path)}` : path,
  );
}
