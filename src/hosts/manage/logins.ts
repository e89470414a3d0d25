/** `auth status`. It does not open the keychain. */

import { adviceOf, type GateError, isLoginFailure } from "../../base/errors.js";
import type { Spelling } from "../../base/hint.js";
import type { AuthStatus } from "../../gate/api.js";
import type { ServerWith } from "../../gate/servers/server.js";
import { missingVariable } from "../../gate/start/variables.js";
import { authVariableOf } from "../../policy/config/placeholders.js";

export type Authenticating = ServerWith<"config" | "hasVariable" | "logins" | "supervisor">;

export function authStatus(
  { config, hasVariable, logins, supervisor }: Authenticating,
  spelling: Spelling,
): AuthStatus {
  const { id, entry, error } = config;
  const hintOf = (failure: GateError): string => adviceOf(failure).spelled(spelling);
  if (error) throw error;
  const { lastError } = supervisor;
  if (entry.transport === "stdio" || entry.auth.type === "none") return { type: "none", state: "not_needed" };
  const { type } = entry.auth;
  const variable = authVariableOf(entry);
  if (variable && !hasVariable(variable))
    return { type, state: "missing_variable", nextAction: hintOf(missingVariable(variable)) };
  const refused = lastError && isLoginFailure(lastError.code) ? lastError : undefined;
  if (type !== "oauth")
    return refused ? { type, state: "rejected", nextAction: hintOf(refused) } : { type, state: "configured" };

  const tokens = logins.summary(entry);
  const lapsed = tokens?.expiresAt !== undefined && tokens.expiresAt < Date.now() && !tokens.refreshable;
  if (!tokens || lapsed || refused)
    return {
      type,
      state: "login_required",
      nextAction: refused ? hintOf(refused) : `Run ${spelling({ line: `auth login ${id}` })}`,
    };
  return {
    type,
    state: "logged_in",
    scopes: tokens.scopes,
    ...(tokens.expiresAt && { expiresAt: new Date(tokens.expiresAt).toISOString() }),
  };
}
