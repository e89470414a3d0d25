/** The terminal of `watch`: news scrolls by, and one question stays beneath it. A stray Enter always means no. */
import { clearScreenDown, emitKeypressEvents, type Key, moveCursor } from "node:readline";
import type { Answer } from "../../../gate/api.js";
import { choicesFor } from "../../../hosts/choices.js";
import type { Question } from "../../../hosts/live/questions.js";
import { printable, printableLine } from "../../../redact/printable.js";
import { framed, paint, wrap } from "../../layout.js";

type Choice = readonly [value: Answer | "full", label: string];

const IN_FULL: Choice = ["full", "Show every value in full"];
const STEPS: Readonly<Record<string, number>> = { up: -1, down: 1 };
/** Keys that come this soon were typed before the question was seen, or meant for one that has just gone. */
const DEAF_MS = { afterAsking: 250, afterWithdrawing: 1_000 };

const output = process.stderr;

interface Open {
  readonly id: string;
  readonly question: Question;
  readonly choices: readonly Choice[];
  /** Undefined if it is taller than the screen: then it is printed once, and cannot be drawn again. */
  readonly body: string | undefined;
  selected: number;
}

export class WatchScreen {
  readonly #answer: (id: string, answer: Answer) => boolean;
  #open: Open | undefined;
  #waiting = 0;
  #drawnRows = 0;
  #deafness = 0;

  /** `answer` says whether the answer was in time. */
  constructor(answer: (id: string, answer: Answer) => boolean) {
    this.#answer = answer;
    emitKeypressEvents(process.stdin);
    process.stdin.setRawMode(true).on("keypress", (_, key: Key) => this.#press(key));
  }

  get shown(): string | undefined {
    return this.#open?.id;
  }

  /** While it is, news would part the question from its choices. */
  get isFull(): boolean {
    return this.#open !== undefined && this.#open.body === undefined;
  }

  printAbove(text: string): void {
    this.#redraw(() => process.stdout.write(text));
  }

  ask(id: string, question: Question, text = question.text): void {
    const choices = [...choicesFor(question), ...(text === question.fullText ? [] : [IN_FULL])];
    const origin = `From    ${printableLine(question.host)}\nProject ${printableLine(question.project)}`;
    const body = framed(
      `${paint("bold", "soba-gate permission", output)}\n${origin}\n${printable(text)}`,
      "┃  ",
      "yellow",
    );
    const open = { id, question, choices, body, selected: 0 };
    const fits = rowsOf(`${body}\n${this.#menu(open)}`) + 2 < (output.rows || 24);
    this.#open = fits ? open : { ...open, body: undefined };
    this.#redraw(() => fits || output.write(`${body}\n`));
    this.#ignoreKeys(DEAF_MS.afterAsking);
  }

  setWaiting(count: number): void {
    if (count === this.#waiting) return;
    this.#waiting = count;
    this.#redraw();
  }

  withdraw(): void {
    this.#ignoreKeys(DEAF_MS.afterWithdrawing);
    this.#close("No longer asked: it was cancelled, or answered elsewhere.");
  }

  /** However late the timer fires, waiting input is read once more before keys count again. */
  #ignoreKeys(ms: number): void {
    this.#deafness++;
    setTimeout(() => setImmediate(() => this.#deafness--), ms);
  }

  #press({ name = "", ctrl }: Key): void {
    const open = this.#open;
    if (ctrl && name === "c") process.kill(process.pid, "SIGINT");
    if (!open || this.#deafness > 0) return;
    const { id, question, choices, selected } = open;
    const [value, label] = choices[selected] as Choice;
    if (name !== "return" && name !== "enter") {
      open.selected = Math.min(Math.max(selected + (STEPS[name] ?? 0), 0), choices.length - 1);
      this.#redraw();
    } else if (value === "full") this.ask(id, question, question.fullText);
    else if (this.#answer(id, value)) this.#close(label);
    else this.withdraw();
  }

  #close(outcome: string): void {
    const title = printableLine(this.#open?.question.title ?? "");
    this.#open = undefined;
    this.#redraw(() => output.write(`${wrap(`◇  ${title} ${printableLine(outcome)}`, output)}\n`));
  }

  #redraw(printAbove?: () => unknown): void {
    moveCursor(output, 0, -this.#drawnRows);
    clearScreenDown(output);
    printAbove?.();
    const text = this.#open ? [this.#open.body, this.#menu(this.#open)].filter(Boolean).join("\n") : "";
    this.#drawnRows = text ? rowsOf(text) : 0;
    if (text) output.write(`${text}\n`);
  }

  #menu({ question, choices, selected }: Open): string {
    const lines = choices.map(([, label], index) => `${index === selected ? "●" : "○"} ${printableLine(label)}`);
    const more = this.#waiting > 0 ? ` ${this.#waiting} more waiting.` : "";
    return framed(
      [printableLine(question.title), ...lines, `↑/↓ to choose, Enter to answer.${more}`].join("\n"),
      "│  ",
      "dim",
    );
  }
}

function rowsOf(text: string): number {
  return text.split("\n").length;
}
