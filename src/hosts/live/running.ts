/** What each gateway says of its servers, and the last failure of each server, which outlasts its gateway. */
import { rmSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod/mini";
import type { ServerState } from "../../gate/api.js";
import { failureSchema, readNote, writeNote } from "./notes.js";
import { present } from "./presence.js";

const SERVERS = "servers.json";
const LAST_FAILURE = "failure.json";

const runSchema = z.object({
  host: z.string(),
  /** Of the gateway. */
  pid: z.number(),
  project: z.string(),
  state: z.string() as z.ZodMiniType<ServerState>,
  since: z.string(),
  restarts: z.number(),
  lifecycle: z.optional(z.enum(["modern", "legacy"])),
  protocolVersion: z.optional(z.string()),
  error: z.optional(failureSchema),
});

/** By each server's directory, since two projects can use one id. */
const serversSchema = z.object({ servers: z.record(z.string(), runSchema) });
const lastFailureSchema = z.object({ time: z.string(), host: z.string(), error: failureSchema });

/** One server under one gateway. */
export type Run = z.infer<typeof runSchema>;
export type LastFailure = z.infer<typeof lastFailureSchema>;

export function publishRuns(gateway: string, servers: Readonly<Record<string, Run>>): void {
  writeNote(join(gateway, SERVERS), { servers });
}

export function runsOf(stateRoot: string, server: string): { gateway: string; run: Run }[] {
  return present(stateRoot, "gateways").flatMap((gateway) => {
    const run = readNote(join(gateway, SERVERS), serversSchema)?.servers[server];
    return run ? [{ gateway, run }] : [];
  });
}

export function keepFailure(stateRoot: string, server: string, failure: LastFailure): void {
  writeNote(join(stateRoot, server, LAST_FAILURE), failure);
}

export function forgetFailure(stateRoot: string, server: string): void {
  rmSync(join(stateRoot, server, LAST_FAILURE), { force: true });
}

export function lastFailureOf(stateRoot: string, server: string): LastFailure | undefined {
  return readNote(join(stateRoot, server, LAST_FAILURE), lastFailureSchema);
}
