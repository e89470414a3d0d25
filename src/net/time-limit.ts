const TICKS = 10;

/** As `AbortSignal.timeout`, but time in which this process was stalled or suspended is not held against the peer. */
export function timeLimit(ms: number): AbortSignal {
  const controller = new AbortController();
  let ticks = 0;
  const timer = setInterval(() => {
    if (++ticks < TICKS) return;
    clearInterval(timer);
    // What has arrived meanwhile is read first.
    setImmediate(() => controller.abort());
  }, ms / TICKS).unref();
  return controller.signal;
}
