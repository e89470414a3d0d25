/** Streams break. A GET takes one up where it stopped, and never runs a request again. */
import { asGateError } from "../../base/errors.js";
import { Backoff } from "../backoff.js";
import type { EventStream } from "./events.js";
import { EVENT_STREAM, type HttpSession, type Incoming } from "./session.js";

const LONGEST_RESUME_PAUSE_MS = 2_000;
const LONGEST_IDLE_PAUSE_MS = 15_000;
/** How long a server may be out of reach before a call's reply counts as lost. */
const OUTAGE_MS = 20_000;

/** Follows a request's stream until its answer is no longer awaited, or cannot be had. */
export async function resume(
  session: HttpSession,
  stream: EventStream,
  signal: AbortSignal,
  awaited: () => boolean,
): Promise<void> {
  const backoff = new Backoff(LONGEST_RESUME_PAUSE_MS);
  let failingSince: number | undefined;
  while (awaited() && stream.lastEventId && (await backoff.pause(signal, stream.retryMs))) {
    const from = stream.lastEventId;
    const opened = await open(session, stream, signal);
    if (opened === "refused") return;
    if (opened === "later") {
      failingSince ??= performance.now();
      if (performance.now() - failingSince > OUTAGE_MS) return;
    } else {
      failingSince = undefined;
      await stream.read(opened);
      if (stream.lastEventId !== from) backoff.reset();
    }
  }
}

/** Keeps open the stream on which an older server speaks unasked. `onGap` means that something may have been missed. */
export async function listen(
  session: HttpSession,
  stream: EventStream,
  signal: AbortSignal,
  onGap: () => void,
): Promise<void> {
  const backoff = new Backoff(LONGEST_IDLE_PAUSE_MS);
  let first = true;
  do {
    const opened = await open(session, stream, signal);
    if (opened === "refused") {
      if (!stream.lastEventId) return;
      // The server may only have forgotten that event.
      stream.lastEventId = "";
    } else if (opened !== "later") {
      if (!first && !stream.lastEventId) onGap();
      // Resuming would only bring the unreadable event again.
      await stream.read(opened).catch(() => (stream.lastEventId = ""));
    }
    first = false;
  } while (await backoff.pause(signal, stream.retryMs));
}

async function open(
  session: HttpSession,
  { lastEventId }: EventStream,
  signal: AbortSignal,
): Promise<Incoming | "later" | "refused"> {
  try {
    const outcome = await session.get(lastEventId, signal);
    if (outcome.incoming && outcome.type === EVENT_STREAM) return outcome.incoming;
    outcome.incoming?.destroy();
    // A 409 comes from a server that has not yet noticed that the last stream broke.
    return [408, 409].includes(outcome.status) || (outcome.status >= 500 && outcome.status !== 501)
      ? "later"
      : "refused";
  } catch (error) {
    return ["unreachable", "http_429"].includes(asGateError(error).code) ? "later" : "refused";
  }
}
