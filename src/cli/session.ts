/** One run of the CLI: its gateway, and the only way to its output. */

import { constants } from "node:os";
import type { WriteStream } from "node:tty";
import { kindBehind } from "../base/disk.js";
import { exitCodeOf, GateError } from "../base/errors.js";
import { type Hint, withFlags } from "../base/hint.js";
import type { GatewayOptions } from "../gate/api.js";
import { hostNamed } from "../gate/host.js";
import { FullGateway, type FullOptions } from "../hosts/gateway.js";
import { printable, printableJson } from "../redact/printable.js";
import { Sanitizer } from "../redact/sanitizer.js";
import type { Line } from "../setup/screens/columns.js";
import { paint, painted, wrap } from "./layout.js";
import { Progress } from "./progress.js";

export interface GlobalFlags {
  readonly project?: string;
  readonly config?: string;
  readonly user?: boolean;
  readonly json?: boolean;
}

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

export class Session {
  /** Whether there is a person to ask. */
  readonly interactive = process.stdin.isTTY === true && process.stderr.isTTY === true;
  /** The servers that the command names. */
  ids: readonly string[] = [];
  readonly #flags: () => GlobalFlags;
  readonly #progress = new Progress();
  #gateway: FullGateway | undefined;
  #interruptible: AbortController | undefined;

  constructor(flags: () => GlobalFlags) {
    this.#flags = flags;
  }

  get flags(): GlobalFlags {
    return this.#flags();
  }

  /** A gateway that has not read the config. */
  gateway(options: FullOptions = {}): FullGateway {
    if (this.#gateway) return this.#gateway;
    const { project, config, user } = this.flags;
    if (project !== undefined && kindBehind(project) !== "directory") {
      throw new GateError("usage", `--project ${project} is not a directory.`, "Name the directory that holds .soba.");
    }
    const asking: GatewayOptions = {
      prompt: (request) => this.#progress.pausedFor(async () => (await import("./prompt.js")).askInTerminal(request)),
      elicit: (request) => this.#progress.pausedFor(async () => (await import("./form.js")).fillInForm(request)),
    };
    this.#gateway = new FullGateway({
      projectRoot: project,
      configFile: config,
      ids: this.ids,
      user,
      namesProject: (options.projectRoot ?? project) !== undefined,
      ...(this.interactive && asking),
      ...options,
      host: Object.assign(options.host ?? { ...hostNamed("soba-gate CLI"), isPerson: true }, { isParent: true }),
      ...(user && { user }),
    });
    for (const signal of SIGNALS) process.off(signal, this.#onSignal).on(signal, this.#onSignal);
    return this.#gateway;
  }

  /** Closes the gateway, and goes on with another. */
  async replaceGateway(options: FullOptions): Promise<FullGateway> {
    await this.close();
    this.#gateway = undefined;
    return this.gateway(options);
  }

  readonly #onSignal = (signal: (typeof SIGNALS)[number]): void => {
    if (signal === "SIGINT" && this.#interruptible) this.#interruptible.abort();
    else void this.close().finally(() => process.exit(128 + constants.signals[signal]));
  };

  async open(options?: GatewayOptions): Promise<FullGateway> {
    const gateway = this.gateway(options);
    gateway.on("notice", ({ server, message }) => this.note(`${server}: ${message}`));
    gateway.on("state", ({ server, state }) => this.#progress[state === "starting" ? "begin" : "end"](server));
    await gateway.reload();
    if (gateway.fleet.configError) throw gateway.fleet.configError;
    return gateway;
  }

  /** While `work` runs, Ctrl-C cancels it and not the whole process. */
  interruptible<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    this.#interruptible = new AbortController();
    return work(this.#interruptible.signal).finally(() => (this.#interruptible = undefined));
  }

  /** The command's result. Prose is wrapped to the terminal; a tool's own text is not. */
  print(text: string | Hint, data: unknown, layout: "wrapped" | "verbatim" = "wrapped"): undefined {
    if (this.flags.json) return void process.stdout.write(`${printableJson(this.#masked(data))}\n`);
    const shown = layout === "wrapped" ? wrap(this.#printable(text), process.stdout) : this.#printable(text);
    if (shown !== "") process.stdout.write(shown.endsWith("\n") ? shown : `${shown}\n`);
  }

  show(lines: readonly Line[], stream: WriteStream): void {
    stream.write(`${painted(this.#masked(lines), stream)}\n`);
  }

  note(text: string | Hint): void {
    this.#progress.clear();
    process.stderr.write(`${wrap(this.#printable(text), process.stderr)}\n`);
  }

  warnOfMistakes(gateway: FullGateway, ids: readonly string[]): void {
    for (const warning of gateway.fleet.warnings) this.note(`warning: ${gateway.sanitizer.diagnostic(warning)}`);
    for (const id of ids) for (const mistake of gateway.mistakesIn(id)) this.note(`${id}: warning: ${mistake}`);
  }

  /** Reports a failure, and gives its exit code. */
  fail(thrown: unknown): number {
    const error = this.safe(thrown);
    if (this.flags.json) this.print("", { error });
    else this.complain(error);
    return exitCodeOf(error.code);
  }

  complain({ message, hint }: GateError, subject = "error"): void {
    this.#progress.clear();
    // The hint is left whole, so that a command in it can be copied.
    const [label, ...rest] = wrap(printable(`${subject}: ${message}`), process.stderr).split(":");
    process.stderr.write(`${paint("red", `${label}:`, process.stderr)}${rest.join(":")}\n${hint}\n`);
  }

  safe(thrown: unknown): GateError {
    return (this.#gateway?.sanitizer ?? new Sanitizer()).error(thrown);
  }

  /** The CLI's exit: nothing is printed with a known credential in it. */
  #masked<T>(value: T): T {
    return this.#gateway ? this.#gateway.sanitizer.data(value) : value;
  }

  #printable(text: string | Hint): string {
    const spelling = this.#gateway?.project.spelling ?? withFlags([]);
    return printable(this.#masked(typeof text === "string" ? text : text.spelled(spelling)));
  }

  async close(): Promise<void> {
    await this.#gateway?.close();
  }
}
