/** `auth status`, `auth login` and `auth logout`. Only the last two open the keychain. */
import { authVariableOf } from "../config/placeholders.js";
import { exitCodeOf, GateError } from "../errors.js";
import type { AuthStatus, Browser } from "./api.js";
import { recordAfterwards } from "./context.js";
import type { Server } from "./server.js";
import { requireApproval } from "./start.js";
import { isSet, missingVariable, resolveVariables } from "./variables.js";

export function authStatus({ id, config: { entry }, context, vault, lastError }: Server): AuthStatus {
  if (entry?.transport !== "streamableHttp" || entry.auth.type === "none") return { type: "none", state: "not_needed" };
  const { type } = entry.auth;
  const variable = authVariableOf(entry);
  if (variable && !isSet(variable, context))
    return { type, state: "missing_variable", nextAction: missingVariable(variable).hint };
  const refused = lastError && exitCodeOf(lastError.code) === 4 ? lastError : undefined;
  if (type !== "oauth")
    return refused ? { type, state: "rejected", nextAction: refused.hint } : { type, state: "configured" };

  const tokens = vault.summary(entry);
  const lapsed = tokens?.expiresAt !== undefined && tokens.expiresAt < Date.now() && !tokens.refreshable;
  if (!tokens || lapsed || refused)
    return { type, state: "login_required", nextAction: refused?.hint ?? `Run soba-gate auth login ${id}` };
  return {
    type,
    state: "logged_in",
    scopes: tokens.scopes,
    ...(tokens.expiresAt && { expiresAt: new Date(tokens.expiresAt).toISOString() }),
  };
}

export async function login(server: Server, browser: Browser | undefined): Promise<void> {
  const { id, context } = server;
  const { entry } = requireApproval(server);
  if (entry.transport === "stdio" || entry.auth.type !== "oauth") {
    throw new GateError(
      "usage",
      `"${id}" does not use OAuth, so it has no login.`,
      'For a remote server that does, set "auth": { "type": "oauth" }.',
    );
  }
  if (!browser) {
    throw new GateError(
      "login_unavailable",
      "This host cannot run a login: it has no way to open a browser.",
      `In a terminal, run: soba-gate auth login ${id}`,
    );
  }
  const { browserLogin } = await import("./remote.js");
  await browserLogin(server, await resolveVariables(entry, context), entry.auth, browser);
  recordAfterwards(context, { type: "auth", server: id, action: "login" });
  server.lastError = undefined;
}

export async function logout(server: Server): Promise<{ loggedOut: boolean; revoked: boolean }> {
  if (!server.vault.note.read()?.entry) return { loggedOut: false, revoked: false };
  if (server.running) await server.stop();
  const revoked = await (await import("./remote.js")).endLogin(server);
  recordAfterwards(server.context, { type: "auth", server: server.id, action: "logout" });
  return { loggedOut: true, revoked };
}
