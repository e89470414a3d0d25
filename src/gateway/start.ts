/** The start path. A first start, a restart and a reconnection all take it. */
import type { Connection, Opening } from "../client/connection.js";
import { asGateError, GateError } from "../errors.js";
import type { Listing } from "../policy/pins.js";
import { assess, refuseUnconfinable } from "./assessment.js";
import { type Approved, asApproved, type Route, type Starting } from "./route.js";
import { resolveVariables } from "./variables.js";

export interface Session {
  readonly approved: Approved;
  readonly route: Route;
  readonly connection: Connection;
  listing: Listing;
}

export async function startSession(server: Starting, signal: AbortSignal): Promise<Session> {
  const { context } = server;
  const startedAt = Date.now();
  const approved = requireApproval(server);
  const { entry } = approved;
  const route =
    entry.transport === "stdio"
      ? await (await import("./local.js")).localRoute(server, approved, await resolveVariables(entry, context), signal)
      : (await import("./remote.js")).remoteRoute(server, await resolveVariables(entry, context));
  // A server that cannot be recorded must not run at all.
  context.audit.open();

  let connection: Connection | undefined;
  try {
    connection = await connect(server, approved, route, signal);
    const listing = await listAndPin(server, approved, connection, signal);
    context.audit.append({
      type: "start",
      server: entry.id,
      transport: entry.transport,
      trustMode: approved.permissions.trustMode,
      sandboxed: approved.sandboxed,
      protocolVersion: connection.protocolVersion ?? "",
    });
    return { approved, route, connection, listing };
  } catch (error) {
    await connection?.close();
    throw withAdvice(asGateError(error), route, startedAt);
  }
}

export function requireApproval({ config, context, consent }: Starting): Approved {
  const assessment = assess(config, context);
  const { id, enabled } = assessment.entry;
  if (!enabled) {
    throw new GateError("server_disabled", `"${id}" is disabled.`, `Set "enabled": true in ${context.configFile}`);
  }
  if (!consent.of(assessment)?.unsandboxed) refuseUnconfinable(assessment);
  return asApproved(assessment, consent.require(assessment).unsandboxed);
}

export async function listAndPin(
  { context, pins }: Starting,
  { entry }: Approved,
  connection: Connection,
  signal?: AbortSignal,
): Promise<Listing> {
  const listing = context.redactor.knownValue(await connection.list(signal));
  if (entry.pinTools) await pins.observe(listing);
  return listing;
}

export function withAdvice(error: GateError, route: Route, since: number): GateError {
  const advice = error.code === "aborted" ? undefined : route.advise?.(error.message.slice(0, 8_000), since);
  return advice ? new GateError(error.code, error.message, advice) : error;
}

/** Some older servers exit on the probe for the newer protocol, or ignore it. They get a second process, once. */
async function connect(server: Starting, approved: Approved, route: Route, signal: AbortSignal): Promise<Connection> {
  const { context, records, clock } = server;
  const { id, transport, timeoutMs } = approved.entry;
  const local = transport === "stdio";
  const first: Opening = local && records.knowsLegacy(approved.command) ? "legacy" : "probe";

  for (let opening: Opening = first; ; ) {
    const link = await route.open();
    // Loaded only now, while the server itself is loading.
    const { Connection } = await import("../client/connection.js");
    const connection = new Connection(link, {
      local,
      timeoutMs,
      clock,
      onQuestion: (question, questionSignal) => {
        const call = server.currentCall();
        if (!call) return Promise.resolve({ action: "decline" });
        const request = { ...context.redactor.knownValue(question), server: id, signal: questionSignal };
        return clock.whileAsking(() => context.asker.relay(request, call.elicit));
      },
    });
    try {
      await connection.open(opening, signal);
      if (local) await records.rememberEra(approved.command, connection.ignoresProbe);
      return connection;
    } catch (error) {
      await connection.close();
      const next: Opening | undefined = local && opening === first ? connection.otherOpening(error) : undefined;
      if (!next) throw error;
      opening = next;
    }
  }
}
