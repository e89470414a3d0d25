/** `auth status`, `auth login` and `auth logout`. Only the last two open the keychain. */

import { exitCodeOf, GateError } from "../../base/errors.js";
import type { AuthStatus, Browser } from "../../gate/api.js";
import type { Server } from "../../gate/servers/server.js";
import { isLocal, missingVariable } from "../../gate/start/variables.js";
import { authVariableOf } from "../../policy/config/placeholders.js";

export function authStatus({ id, config: { entry, error }, variables, store, supervisor }: Server): AuthStatus {
  if (error) throw error;
  const { lastError } = supervisor;
  if (entry.transport !== "streamableHttp" || entry.auth.type === "none") return { type: "none", state: "not_needed" };
  const { type } = entry.auth;
  const variable = authVariableOf(entry);
  if (variable && !variables.isSet(variable))
    return { type, state: "missing_variable", nextAction: missingVariable(variable).hint };
  const refused = lastError && exitCodeOf(lastError.code) === 4 ? lastError : undefined;
  if (type !== "oauth")
    return refused ? { type, state: "rejected", nextAction: refused.hint } : { type, state: "configured" };

  const tokens = store.vault.summary(entry);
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

export async function login(server: Server, browser: Browser | undefined): Promise<AuthStatus> {
  const { id, config, store, variables, sanitizer, recorder, supervisor } = server;
  const approved = store.consent.require(config);
  const { entry } = approved;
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
  const { browserLogin } = await import("../../gate/start/remote.js");
  const resolved = await variables.resolve(approved, sanitizer);
  if (!isLocal(resolved)) await browserLogin(server, resolved, entry.auth, browser);
  recorder.after({ type: "auth", action: "login" });
  supervisor.lastError = undefined;
  return authStatus(server);
}

export async function logout(server: Server): Promise<{ loggedOut: boolean; revoked: boolean }> {
  if (!server.store.vault.note.read()?.entry) return { loggedOut: false, revoked: false };
  if (server.supervisor.session) await server.supervisor.stop();
  const revoked = await (await import("../../gate/start/remote.js")).endLogin(server);
  server.recorder.after({ type: "auth", action: "logout" });
  return { loggedOut: true, revoked };
}
