/** The start path. A first start, a restart and a reconnection all take it. */
import type { Connection, Opening } from "../client/connection.js";
import type { Approved } from "../consent/consent.js";
import { shownListing } from "../consent/pins.js";
import { asGateError, GateError } from "../errors.js";
import type { Listing } from "../policy/pins.js";
import type { Parts, Route, Using } from "./route.js";
import { isLocal } from "./variables.js";

export interface Started {
  readonly route: Route;
  readonly connection: Connection;
  readonly listing: Listing;
}

export async function start(parts: Parts, signal: AbortSignal): Promise<Started> {
  const { config, store, variables, outlet, recorder } = parts;
  const startedAt = Date.now();
  const approved = store.consent.require(config);
  // A server that cannot be recorded must not run at all.
  recorder.check();
  const resolved = await variables.resolve(approved, outlet);
  const route = isLocal(resolved)
    ? await (await import("./local.js")).localRoute(parts, approved, resolved, signal)
    : (await import("./remote.js")).remoteRoute(parts, approved, resolved);

  let connection: Connection | undefined;
  try {
    connection = await connect(parts, route, signal);
    const listing = await listAndPin(parts, approved, connection, signal);
    const { entry, permissions, sandboxed } = approved;
    const { protocolVersion = "" } = connection;
    recorder.before({
      type: "start",
      transport: entry.transport,
      trustMode: permissions.trustMode,
      sandboxed,
      protocolVersion,
    });
    return { route, connection, listing };
  } catch (error) {
    await connection?.close();
    throw withAdvice(error, route, startedAt, config.warnings);
  }
}

export async function listAndPin(
  { store, outlet, recorder }: Using<"store" | "outlet" | "recorder">,
  { entry }: Approved,
  connection: Connection,
  signal?: AbortSignal,
): Promise<Listing> {
  const sent = await connection.list(signal);
  const listing = shownListing(sent, outlet);
  if (entry.pinTools) await store.pins.observe(sent, listing, outlet, recorder);
  return listing;
}

/** A warning about the entry is often the cause, as when a placeholder in another host's spelling was sent as text. */
export function withAdvice(thrown: unknown, route: Route, since: number, warnings: readonly string[] = []): GateError {
  const { code, message, hint } = asGateError(thrown);
  if (code === "aborted") return asGateError(thrown);
  const advice = route.advise?.(message.slice(0, 8_000), since) ?? hint;
  return new GateError(code, message, [...warnings.map((warning) => `Warning: ${warning}`), advice].join(" "));
}

/** Some older servers exit on the probe for the newer protocol, or ignore it. They get a second process, once. */
async function connect(
  { store, outlet, audience }: Using<"store" | "outlet" | "audience">,
  route: Route,
  signal: AbortSignal,
): Promise<Connection> {
  const { entry, command } = route.approved;
  const local = entry.transport === "stdio";
  const first: Opening = local && store.knowsLegacy(command) ? "legacy" : "probe";

  for (let opening: Opening = first; ; ) {
    const link = await route.open();
    // Loaded only now, while the server itself is loading.
    const { Connection } = await import("../client/connection.js");
    const connection = new Connection(link, {
      local,
      timeoutMs: entry.timeoutMs,
      startupTimeoutMs: entry.startupTimeoutMs,
      clock: audience.clock,
      onQuestion: (question, needed) => audience.relay({ ...outlet.data(question), server: entry.id, signal: needed }),
    });
    try {
      await connection.open(opening, signal);
      if (local) await store.rememberEra(command, connection.ignoresProbe);
      return connection;
    } catch (error) {
      await connection.close();
      const next: Opening | undefined = local && opening === first ? connection.otherOpening(error) : undefined;
      if (!next) throw error;
      opening = next;
    }
  }
}
