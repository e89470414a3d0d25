/** The route to a remote server, and its login. */

import { logIn } from "../../auth/login.js";
import { protect, revoke } from "../../auth/provider.js";
import { type Account, forbidden, OAuthSession } from "../../auth/session.js";
import { GateError } from "../../base/errors.js";
import { messageLimit } from "../../client/bounds.js";
import { type Credentials, HttpLink } from "../../client/http.js";
import type { Dialer } from "../../net/dial.js";
import { GuardedFetch } from "../../net/fetch.js";
import { hostCeilingOf } from "../../policy/ceiling.js";
import type { Auth, OAuthSettings, RemoteEntry } from "../../policy/config/entry.js";
import { forbiddenBy } from "../../policy/network.js";
import type { Browser } from "../api.js";
import type { Approved } from "../approval/approvals.js";
import { barred, ceilingsOf } from "../approval/ceilings.js";
import type { Route, Using } from "./connector.js";
import type { Resolved } from "./variables.js";

type Remote = Using<"config" | "project" | "store" | "sanitizer" | "recorder" | "dial">;

export function remoteRoute(parts: Remote, approved: Approved, resolved: Resolved<RemoteEntry>): Route {
  const { url, headers, auth, timeoutMs, maxOutputBytes } = resolved.entry;
  return {
    approved,
    async open() {
      const http = fetchFor(url, parts);
      const onRefresh = (): void => parts.recorder.after({ type: "auth", action: "refresh" });
      return new HttpLink({
        url: new URL(url),
        http,
        headers,
        credentials:
          auth.type === "oauth"
            ? new OAuthSession(accountOf(parts, resolved, auth, http), onRefresh)
            : fixedCredentials(auth, resolved),
        timeoutMs,
        messageLimit: messageLimit(maxOutputBytes),
        onSessionId: (session) => parts.sanitizer.redactor.addIssued(session),
      });
    },
  };
}

export async function browserLogin(
  parts: Remote,
  resolved: Resolved<RemoteEntry>,
  settings: OAuthSettings,
  browser: Browser,
): Promise<void> {
  const http = fetchFor(resolved.entry.url, parts);
  await logIn(accountOf(parts, resolved, settings, http), resolved.entry.headers, browser).finally(() => http.close());
}

/** Forgets the login whatever the provider says, and returns whether it revoked the tokens too. */
export function endLogin(parts: Remote): Promise<boolean> {
  const { vault } = parts.store;
  const { redactor } = parts.sanitizer;
  return vault.exclusively(async () => {
    const login = await vault.read();
    await vault.clear();
    if (!login) return false;
    protect(login, redactor);
    const http = fetchFor(login.url, parts);
    return revoke(login, { http, redactor }).finally(() => http.close());
  });
}

function fetchFor(url: string, { config, dial, project, recorder }: Remote): GuardedFetch {
  const ceilings = ceilingsOf(project).map(hostCeilingOf);
  const belowCeilings: Dialer = async (host, port, admits) => {
    const rule = forbiddenBy(ceilings, host, port);
    if (!rule) return dial(host, port, admits);
    recorder.after({ type: "connection", host, port, decision: "deny", rule, by: "policy", count: 1 });
    throw barred(config.id, rule);
  };
  return new GuardedFetch(new URL(url), belowCeilings, project.env);
}

function accountOf(
  { store, sanitizer }: Remote,
  resolved: Resolved<RemoteEntry>,
  settings: OAuthSettings,
  http: GuardedFetch,
): Account {
  const clientSecret = settings.clientSecretEnv ? resolved.variable(settings.clientSecretEnv) : undefined;
  return {
    entry: resolved.written,
    url: resolved.entry.url,
    settings,
    clientSecret,
    vault: store.vault,
    http,
    redactor: sanitizer.redactor,
  };
}

function fixedCredentials(auth: Exclude<Auth, OAuthSettings>, { variable }: Resolved<RemoteEntry>): Credentials {
  const hint =
    auth.type === "none"
      ? 'For a browser login, set "auth": { "type": "oauth" }. For a token or key, see docs/remote.md.'
      : `Check the value of ${auth.env}.`;
  return {
    headers: async () => {
      if (auth.type === "none") return {};
      const value = variable(auth.env).reveal();
      return auth.type === "bearerEnv" ? { authorization: `Bearer ${value}` } : { [auth.header]: value };
    },
    rejected: async ({ status }) => {
      throw status === 403
        ? forbidden()
        : new GateError("http_401", "The server wants credentials that it accepts (HTTP 401).", hint);
    },
  };
}
