/** Long work that is written once, as a generator, and run either at one go or with pauses for the event loop. */
import { setImmediate } from "node:timers/promises";

export type Steps<T> = Generator<undefined, T>;

const SHIFT_MS = 8;

export function atOneGo<T>(steps: Steps<T>): T {
  for (;;) {
    const step = steps.next();
    if (step.done) return step.value;
  }
}

export async function withPauses<T>(steps: Steps<T>): Promise<T> {
  for (let due = performance.now() + SHIFT_MS; ; ) {
    const step = steps.next();
    if (step.done) return step.value;
    if (performance.now() < due) continue;
    await setImmediate();
    due = performance.now() + SHIFT_MS;
  }
}
