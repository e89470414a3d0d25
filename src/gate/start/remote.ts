/** The way to a remote server, and its login. */

import { ClientSession } from "../../auth/client-credentials.js";
import { logIn } from "../../auth/login.js";
import { protect, revoke } from "../../auth/provider.js";
import { type Account, forbidden, OAuthSession } from "../../auth/session.js";
import type { Vault } from "../../auth/vault.js";
import { GateError } from "../../base/errors.js";
import { messageLimit } from "../../client/bounds.js";
import { type Credentials, HttpLink } from "../../client/http.js";
import { SseLink } from "../../client/sse.js";
import type { Dialer } from "../../net/dial.js";
import { GuardedFetch } from "../../net/fetch.js";
import { hostCeilingOf } from "../../policy/ceiling.js";
import type { Auth, ClientCredentialsSettings, OAuthSettings, RemoteEntry } from "../../policy/config/entry.js";
import { authVariableOf } from "../../policy/config/placeholders.js";
import { forbiddenBy } from "../../policy/network.js";
import type { Browser } from "../api.js";
import type { Approved } from "../approval/approved.js";
import { barred, ceilingsOf } from "../approval/ceilings.js";
import type { Project } from "../project.js";
import type { Reporter } from "../reporter.js";
import type { Connector } from "./connector.js";
import type { Resolved } from "./variables.js";

export interface RemoteParts {
  readonly project: Project;
  readonly vault: Vault;
  readonly reporter: Reporter;
  readonly dial: Dialer;
}

export function remoteConnector(parts: RemoteParts, approved: Approved, resolved: Resolved<RemoteEntry>): Connector {
  const { transport, url, headers, timeoutMs, maxOutputBytes } = resolved.entry;
  return {
    async open() {
      approved.check();
      const http = fetchFor(url, resolved.entry.id, leased(parts, approved));
      return new (transport === "sse" ? SseLink : HttpLink)({
        url: new URL(url),
        http,
        headers,
        credentials: credentialsFor(parts, resolved, http),
        timeoutMs,
        messageLimit: messageLimit(maxOutputBytes),
        onSessionId: (session) => parts.reporter.sanitizer.redactor.addIssued(session),
      });
    },
  };
}

export async function browserLogin(
  parts: RemoteParts,
  approved: Approved,
  resolved: Resolved<RemoteEntry>,
  settings: OAuthSettings,
  browser: Browser,
): Promise<void> {
  const http = fetchFor(resolved.entry.url, resolved.entry.id, leased(parts, approved));
  await logIn(accountOf(parts, resolved, settings, http), resolved.entry.headers, browser).finally(() => http.close());
}

/**
 * Forgets the login whatever the provider says, and returns whether it revoked the tokens too. It needs no approval,
 * since a revoked server must be able to log out, and it reaches only the provider that is stored with the tokens.
 */
export function endLogin(parts: RemoteParts, id: string): Promise<boolean> {
  const { vault } = parts;
  const { redactor } = parts.reporter.sanitizer;
  return vault.exclusively(async () => {
    const login = await vault.read();
    await vault.clear();
    if (!login) return false;
    protect(login, redactor);
    const http = fetchFor(login.url, id, parts);
    return revoke(login, { http, redactor }).finally(() => http.close());
  });
}

/** The same parts, which dial only while the approval holds. */
function leased(parts: RemoteParts, approved: Approved): RemoteParts {
  const dial: Dialer = async (host, port, admits) => {
    approved.check();
    return parts.dial(host, port, admits);
  };
  return { ...parts, dial };
}

function fetchFor(url: string, id: string, { dial, project, reporter }: RemoteParts): GuardedFetch {
  const ceilings = ceilingsOf(project).map(hostCeilingOf);
  const belowCeilings: Dialer = async (host, port, admits) => {
    const rule = forbiddenBy(ceilings, host, port);
    if (!rule) return dial(host, port, admits);
    reporter.recordIfAble({ type: "connection", host, port, decision: "deny", rule, by: "policy", count: 1 });
    throw barred(id, rule);
  };
  return new GuardedFetch(new URL(url), belowCeilings, project.env);
}

function credentialsFor(parts: RemoteParts, resolved: Resolved<RemoteEntry>, http: GuardedFetch): Credentials {
  const { vault, reporter } = parts;
  const { auth, url } = resolved.entry;
  const onRefresh = (): void => reporter.recordIfAble({ type: "auth", action: "refresh" });
  if (auth.type === "oauth") return new OAuthSession(accountOf(parts, resolved, auth, http), onRefresh);
  if (auth.type !== "clientCredentials") return fixedCredentials(auth, resolved);
  const credential = resolved.variable(authVariableOf(resolved.entry) as string);
  const { redactor } = reporter.sanitizer;
  return new ClientSession(
    { entry: resolved.written, url, settings: auth, credential, vault, http, redactor },
    onRefresh,
  );
}

function accountOf(
  { vault, reporter }: RemoteParts,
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
    redactor: reporter.sanitizer.redactor,
  };
}

function fixedCredentials(
  auth: Exclude<Auth, OAuthSettings | ClientCredentialsSettings>,
  { variable }: Resolved<RemoteEntry>,
): Credentials {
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
