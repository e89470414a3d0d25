/** Long work that is written once, as a generator, and run either at one go or with pauses for the event loop. */

import { execFile, execFileSync, type ExecFileOptionsWithStringEncoding as Options } from "node:child_process";
import { setImmediate } from "node:timers/promises";
import { attempt } from "./errors.js";

/** Something slow, in a form that blocks and one that does not. */
interface Wait {
  now(): void;
  later(): Promise<void>;
}

export type Steps<T> = Generator<Wait | undefined, T>;

const SHIFT_MS = 8;

export function atOneGo<T>(steps: Steps<T>): T {
  for (;;) {
    const step = steps.next();
    if (step.done) return step.value;
    step.value?.now();
  }
}

export async function withPauses<T>(steps: Steps<T>): Promise<T> {
  for (let due = performance.now() + SHIFT_MS; ; ) {
    const step = steps.next();
    if (step.done) return step.value;
    if (!step.value && performance.now() < due) continue;
    await (step.value?.later() ?? setImmediate());
    due = performance.now() + SHIFT_MS;
  }
}

/** What a program prints. Undefined if it fails. */
export function* outputOf(
  program: string,
  args: readonly string[],
  input: string,
  options: Options,
): Steps<string | undefined> {
  let output: string | undefined;
  yield {
    now() {
      output = attempt(() => String(execFileSync(program, args, { ...options, input, stdio: "pipe" })));
    },
    later: () =>
      new Promise((done) => {
        const child = execFile(program, args, options, (error, stdout) => {
          output = error ? undefined : stdout;
          done();
        });
        child.stdin?.on("error", () => {}).end(input);
      }),
  };
  return output;
}
