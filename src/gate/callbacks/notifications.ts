/** A server's notifications, masked as the table says and bounded, to whoever listens. */
import { BOUNDS } from "../../client/bounds.js";
import { LOG_LEVELS, type LogLevel } from "../../client/messages.js";
import { FROM_SERVER, type ServerMethod } from "../../policy/operations.js";
import type { Using } from "../start/connector.js";

export function passOn(
  { config, sanitizer, events }: Using<"config" | "sanitizer" | "events">,
  method: ServerMethod,
  { _meta, ...sent }: Record<string, unknown>,
): void {
  const isLog = method === "notifications/message";
  if (isLog && !LOG_LEVELS.includes(sent.level as LogLevel)) return;
  const { length } = JSON.stringify(sent);
  const fits = length <= BOUNDS.notificationLength;
  if (!fits && !isLog) return;
  const kept = fits ? sent : { level: sent.level, data: `[a log message of ${length} characters was left out]` };
  const params = FROM_SERVER[method].mask === "diagnostic" ? sanitizer.failure(kept) : sanitizer.data(kept);
  events.emit("notification", { server: config.id, method, params });
}
