/** The route to a remote server, and its login. */
import { logIn } from "../auth/login.js";
import { protect, revoke } from "../auth/provider.js";
import { type Account, forbidden, OAuthSession } from "../auth/session.js";
import { messageLimit } from "../client/bounds.js";
import { type Credentials, HttpLink } from "../client/http.js";
import type { Auth, OAuthSettings, RemoteEntry } from "../config/entry.js";
import { GateError } from "../errors.js";
import { GuardedFetch } from "../net/fetch.js";
import type { Browser } from "./api.js";
import { type Context, recordAfterwards } from "./context.js";
import type { Route, Starting } from "./route.js";
import type { Resolved } from "./variables.js";

export function remoteRoute(server: Starting, resolved: Resolved<RemoteEntry>): Route {
  const { context } = server;
  const { id, url, headers, auth, timeoutMs, maxOutputBytes } = resolved.entry;
  return {
    async open() {
      const http = fetchFor(url, context);
      const onRefresh = (): void => recordAfterwards(context, { type: "auth", server: id, action: "refresh" });
      return new HttpLink({
        url: new URL(url),
        http,
        headers,
        credentials:
          auth.type === "oauth"
            ? new OAuthSession(accountOf(server, resolved, auth, http), onRefresh)
            : fixedCredentials(auth, resolved),
        timeoutMs,
        messageLimit: messageLimit(maxOutputBytes),
        onSessionId: (session) => context.redactor.addIssued(session),
      });
    },
  };
}

export async function browserLogin(
  server: Starting,
  resolved: Resolved<RemoteEntry>,
  settings: OAuthSettings,
  browser: Browser,
): Promise<void> {
  const http = fetchFor(resolved.entry.url, server.context);
  await logIn(accountOf(server, resolved, settings, http), resolved.entry.headers, browser).finally(() => http.close());
}

/** Forgets the login whatever the provider says, and returns whether it revoked the tokens too. */
export function endLogin({ vault, context }: Starting): Promise<boolean> {
  return vault.exclusively(async () => {
    const login = await vault.read();
    await vault.clear();
    if (!login) return false;
    protect(login, context.redactor);
    const http = fetchFor(login.url, context);
    return revoke(login, { http, redactor: context.redactor }).finally(() => http.close());
  });
}

function fetchFor(url: string, { dial, env }: Context): GuardedFetch {
  return new GuardedFetch(new URL(url), dial, env);
}

function accountOf(
  { vault, context }: Starting,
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
    vault,
    http,
    redactor: context.redactor,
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
