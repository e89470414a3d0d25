import { existsSync } from "node:fs";
import { userInfo } from "node:os";
import { resolve } from "node:path";

/** The address of the user's D-Bus session, if there is one. Many hosts start their servers without its variables. */
export function sessionBusOf({
  DBUS_SESSION_BUS_ADDRESS,
  XDG_RUNTIME_DIR,
  HOME,
}: NodeJS.ProcessEnv): string | undefined {
  if (process.platform !== "linux") return undefined;
  if (DBUS_SESSION_BUS_ADDRESS) return DBUS_SESSION_BUS_ADDRESS;
  const hasBus = (directory: string | undefined): boolean => Boolean(directory) && existsSync(`${directory}/bus`);
  if (hasBus(XDG_RUNTIME_DIR)) return `unix:path=${encodeURI(`${XDG_RUNTIME_DIR}/bus`)}`;
  // Whoever sets another HOME wants to be kept apart from the account's own session.
  const usual = `/run/user/${process.getuid?.()}`;
  return hasBus(usual) && (!HOME || resolve(HOME) === userInfo().homedir) ? `unix:path=${usual}/bus` : undefined;
}
