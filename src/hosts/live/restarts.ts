/** A restart that one process asks of another: a note in that gateway's directory, and a second with the outcome. */
import { randomUUID } from "node:crypto";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod/mini";
import { asGateError, attempt, type Failure } from "../../base/errors.js";
import { failureSchema, namesIn, readNote, writeNote } from "./notes.js";
import { callRoll, HEARTBEAT_MS, present } from "./presence.js";

const SUFFIX = ".restart";
const DONE = ".done";
const POLL_MS = 100;
const GONE: Failure = {
  code: "not_running",
  message: "The soba-gate process that runs it ended or stopped answering before the restart was done.",
  hint: "Restart the agent that runs it.",
};

const requestSchema = z.object({ id: z.string() });
const outcomeSchema = z.object({ error: z.optional(failureSchema) });

/** Resolves once the server is ready again, or with the reason why it is not. */
export async function requestRestart(stateRoot: string, gateway: string, id: string): Promise<Failure | undefined> {
  const path = join(gateway, randomUUID() + SUFFIX);
  const calling = setInterval(() => void callRoll(stateRoot), HEARTBEAT_MS);
  try {
    writeNote(path, { id });
    await callRoll(stateRoot);
    while (present(stateRoot, "gateways").includes(gateway)) {
      const outcome = readNote(path + DONE, outcomeSchema);
      if (outcome) return outcome.error;
      await sleep(POLL_MS);
    }
    return GONE;
  } finally {
    clearInterval(calling);
    for (const note of [path, path + DONE]) rmSync(note, { force: true });
  }
}

export function takeRestarts(gateway: string, restart: (id: string) => Promise<void>): void {
  for (const path of namesIn(gateway, SUFFIX).map((name) => join(gateway, name))) {
    const request = readNote(path, requestSchema);
    rmSync(path);
    if (!request) continue;
    const report = (error?: Failure): void => attempt(() => writeNote(path + DONE, { error }));
    restart(request.id).then(
      () => report(),
      (thrown) => report(asGateError(thrown).toJSON()),
    );
  }
}
