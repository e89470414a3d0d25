/** The start path. A first start, a restart and a reconnection all take it. */

import { asGateError, GateError } from "../../base/errors.js";
import type { Connection, ConnectionOptions, Opening } from "../../client/connection.js";
import type { Ability, Listing } from "../../policy/pins.js";
import type { Approved } from "../approval/approvals.js";
import { shownListing } from "../approval/pins.js";
import { Answers } from "../callbacks/answers.js";
import { passOn } from "../callbacks/notifications.js";
import type { AdvisedCall, Parts, Route, Using } from "./connector.js";
import { isLocal } from "./variables.js";

export interface Started {
  readonly route: Route;
  readonly connection: Connection;
  readonly listing: Listing;
}

export async function start(parts: Parts, signal: AbortSignal): Promise<Started> {
  const { config, store, variables, sanitizer, recorder } = parts;
  const startedAt = Date.now();
  const approved = store.consent.require(config);
  // A server that cannot be recorded must not run at all.
  recorder.check();
  const resolved = await variables.resolve(approved, sanitizer);
  const route = isLocal(resolved)
    ? await (await import("./local.js")).localRoute(parts, approved, resolved, signal)
    : (await import("./remote.js")).remoteRoute(parts, approved, resolved);

  const { entry, permissions, sandboxed } = approved;
  const declared: Ability[] = [
    "form",
    "url",
    "roots",
    ...(permissions.sampling === "deny" ? [] : ["sampling" as const]),
  ];
  const answers = new Answers(parts, approved, isLocal(resolved) ? resolved.entry : undefined);
  let connection: Connection | undefined;
  const list = async (abilities: readonly Ability[]): Promise<[Connection, Listing]> => {
    await connection?.close();
    connection = await connect(parts, route, { declared: abilities, answer: answers.to }, signal);
    return [connection, await connection.list(signal)];
  };
  try {
    let sent: Listing;
    [connection, sent] = await list(declared);
    // Only the server can show which of its new tools it would not have listed when it was pinned.
    const earlier = entry.pinTools ? store.pins.narrowerDeclaration(shownListing(sent, sanitizer)) : undefined;
    const [, narrower] = earlier ? await list(earlier) : [];
    if (narrower) [connection, sent] = await list(declared);
    const listing = await pin(parts, approved, sent, narrower);
    const { protocolVersion = "" } = connection;
    recorder.before({
      type: "start",
      transport: entry.transport,
      trustMode: permissions.trustMode,
      sandboxed,
      backend: route.backend?.(),
      protocolVersion,
    });
    return { route, connection, listing };
  } catch (error) {
    await connection?.close();
    throw withAdvice(error, route, startedAt, config.warnings);
  }
}

/** Gives the listing as it may be shown. */
export async function pin(
  parts: Using<"store" | "sanitizer" | "recorder">,
  { entry }: Approved,
  sent: Listing,
  narrower?: Listing,
): Promise<Listing> {
  const listing = shownListing(sent, parts.sanitizer);
  if (entry.pinTools) await parts.store.pins.observe(sent, listing, parts, narrower);
  return listing;
}

/** A warning about the entry is often the cause, as when a placeholder in another host's spelling was sent as text. */
export function withAdvice(
  thrown: unknown,
  route: Route,
  since: number,
  warnings: readonly string[],
  call?: AdvisedCall,
): GateError {
  const { code, message, hint } = asGateError(thrown);
  // Neither comes from the server, so neither says what it needs.
  if (code === "aborted" || code === "internal") return asGateError(thrown);
  const advice = route.advise?.(message.slice(0, 8_000), since, call) ?? hint;
  return new GateError(code, message, [...warnings.map((warning) => `Warning: ${warning}`), advice].join(" "));
}

/** Some older servers exit on the probe for the newer protocol, or ignore it. They get a second process, once. */
async function connect(
  parts: Using<"config" | "store" | "sanitizer" | "audience" | "events" | "output">,
  route: Route,
  client: Pick<ConnectionOptions, "declared" | "answer">,
  signal: AbortSignal,
): Promise<Connection> {
  const { store, audience } = parts;
  const { entry, command } = route.approved;
  const local = entry.transport === "stdio";
  const options: ConnectionOptions = {
    local,
    timeoutMs: entry.timeoutMs,
    startupTimeoutMs: entry.startupTimeoutMs,
    clock: audience.clock,
    ...client,
    onNotification(method, params) {
      if (method === "notifications/message") parts.output.message(params);
      passOn(parts, method, params);
    },
  };
  const first: Opening = local && store.knowsLegacy(command) ? "legacy" : "probe";

  for (let opening: Opening = first; ; ) {
    const link = await route.open();
    let connection: Connection | undefined;
    try {
      // Loaded only now, while the server itself is loading.
      connection = new (await import("../../client/connection.js")).Connection(link, options);
      await connection.open(opening, signal);
      if (local) await store.rememberEra(command, connection.ignoresProbe);
      return connection;
    } catch (error) {
      await link.close();
      const next: Opening | undefined = local && opening === first ? connection?.otherOpening(error) : undefined;
      if (!next) throw error;
      opening = next;
    }
  }
}
