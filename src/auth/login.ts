/** The browser login: discover, register, authorize with PKCE, exchange the code, store. */

import * as oauth from "oauth4webapi";
import { GateError } from "../base/errors.js";
import { advise, cli } from "../base/hint.js";
import { asResponse } from "../net/fetch.js";
import { timeLimit } from "../net/time-limit.js";
import type { OAuthSettings } from "../policy/config/entry.js";
import { listenForCallback } from "./callback.js";
import { type Challenge, challengeIn } from "./challenge.js";
import { checkEndpoint, type Discovered, discover, faulty, stringsIn } from "./discovery.js";
import { exchangeCode, methodFor, register, resourceFor, WITHOUT_RESOURCE } from "./provider.js";
import type { Account } from "./session.js";
import { type Login, type OAuthClient, withoutQuery } from "./vault.js";

/** Shows the link. It may resolve with the URL that the browser was sent back to. */
export type ShowLink = (url: string, signal: AbortSignal) => unknown;

const LOGIN_MINUTES = 5;
const PROBE_MS = 30_000;

export async function logIn(
  account: Account,
  headers: Readonly<Record<string, string>>,
  browser: ShowLink,
): Promise<void> {
  const { entry, url, settings, vault, redactor } = account;
  // First, so that a locked keychain is found before the user has been through the browser.
  const earlier = await vault.read();
  const challenge = await challengeOf(account, headers);
  const found = await discover(
    url,
    [challenge.metadataUrl, vault.metadataUrl(url)],
    account.http,
    async (candidate) => {
      requirePkce(candidate, settings);
      await checkEndpoint(candidate, "authorization_endpoint", account.http);
      refuseNewIssuer(account, earlier, candidate.issuer);
      if (!knownClient(account, candidate) && !candidate.registration_endpoint) throw needsClientId(candidate);
    },
  );
  const { provider } = found;
  const resource = resourceFor(settings, found.resource);
  const scopes = settings.scopes ?? scopesFor(account, found, challenge.scopes);

  const state = oauth.generateRandomState();
  const verifier = oauth.generateRandomCodeVerifier();
  redactor.add(verifier);
  const listener = await listenForCallback(settings.redirectUri, state);
  try {
    const { redirectUri } = listener;
    const client = knownClient(account, provider) ?? (await register(provider, redirectUri, scopes, account));
    const link = new URL(provider.authorization_endpoint as string);
    const query = {
      response_type: "code",
      client_id: client.id,
      redirect_uri: redirectUri,
      state,
      code_challenge: await oauth.calculatePKCECodeChallenge(verifier),
      code_challenge_method: "S256",
      resource,
      scope: scopes.join(" "),
      // OpenID providers issue a refresh token only after an explicit consent.
      prompt: scopes.includes("offline_access") ? "consent" : "",
    };
    for (const [name, value] of Object.entries(query)) if (value) link.searchParams.set(name, value);

    const callback = await visit(link, browser, listener.arrived);
    redactor.addToken(callback.searchParams.get("code") ?? "");
    const { issuer, token_endpoint, revocation_endpoint } = provider;
    const login: Login = {
      url: withoutQuery(url),
      resource,
      provider: { issuer, token_endpoint, revocation_endpoint },
      client,
    };
    const tokens = await exchangeCode(provider, login, { callback, state, verifier, redirectUri, scopes }, account);
    await vault.exclusively(() => vault.write(entry, { ...login, tokens }, false));
  } finally {
    listener.close();
  }
}

async function challengeOf({ http, url }: Account, headers: Readonly<Record<string, string>>): Promise<Challenge> {
  const incoming = await http.send(new URL(url), {
    method: "POST",
    headers: { ...headers, "content-type": "application/json", accept: "application/json, text/event-stream" },
    body: JSON.stringify({ jsonrpc: "2.0", id: 0, method: "tools/list" }),
    signal: timeLimit(PROBE_MS),
  });
  incoming.destroy();
  return challengeIn(asResponse(incoming, null), url);
}

/** MCP tells a client to stop unless PKCE is offered. It is sent in any case. */
function requirePkce(
  { issuer, code_challenge_methods_supported: methods }: oauth.AuthorizationServer,
  settings: OAuthSettings,
): void {
  if (stringsIn(methods).includes("S256") || (methods === undefined && settings.assumePkce)) return;
  if (methods !== undefined) throw faulty(`${issuer} does not offer PKCE with S256.`);
  throw new GateError(
    "login_failed",
    `${issuer} does not say that it offers PKCE with S256.`,
    'If you know that it does, as Entra ID and Cognito do, add "assumePkce": true to "auth".',
  );
}

/** A server that names a new authorization server would otherwise be handed the client secret for the old one. */
function refuseNewIssuer({ entry, url, settings }: Account, earlier: Login | undefined, issuer: string): void {
  if (
    earlier?.url !== withoutQuery(url) ||
    earlier.client.id !== settings.clientId ||
    earlier.provider.issuer === issuer
  )
    return;
  const cause = `auth.clientId belongs to ${earlier.provider.issuer}, but the server now names ${issuer}.`;
  throw new GateError(
    "login_failed",
    cause,
    advise`If that is expected, run ${cli(`auth logout ${entry.id}`)}, and log in again.`,
  );
}

/** What the server has asked for, on top of what is already held; failing that, what it says that it has. */
function scopesFor({ vault, entry }: Account, found: Discovered, challenged: readonly string[]): string[] {
  const asked = [...challenged, ...(vault.note.read()?.wanted ?? [])];
  const scopes = [...(vault.summary(entry)?.scopes ?? []), ...(asked.length > 0 ? asked : found.scopes)].filter(
    Boolean,
  );
  const offline = scopes.length > 0 && stringsIn(found.provider.scopes_supported).includes("offline_access");
  return [
    ...new Set([...scopes.filter((scope) => scope !== "offline_access"), ...(offline ? ["offline_access"] : [])]),
  ];
}

function knownClient(account: Account, provider: oauth.AuthorizationServer): OAuthClient | undefined {
  const { clientId, clientMetadataUrl } = account.settings;
  const secret = account.clientSecret?.reveal();
  if (clientId) return { id: clientId, secret, method: methodFor(provider, secret) };
  if (clientMetadataUrl && provider.client_id_metadata_document_supported === true)
    return { id: clientMetadataUrl, method: "none" };
  return undefined;
}

function needsClientId({ issuer }: oauth.AuthorizationServer): GateError {
  const hint = "Register an app with the provider, then set auth.clientId, and auth.redirectUri if it must be fixed.";
  return new GateError(
    "login_failed",
    `${issuer} does not register clients by itself, so it needs auth.clientId.`,
    hint,
  );
}

async function visit(link: URL, browser: ShowLink, arrived: Promise<URL>): Promise<URL> {
  const over = new AbortController();
  let timer: NodeJS.Timeout | undefined;
  const expired = new Promise<never>((_, reject) => {
    const error = new GateError(
      "login_failed",
      `The login was not finished within ${LOGIN_MINUTES} minutes.`,
      `Run it again. ${WITHOUT_RESOURCE}`,
    );
    timer = setTimeout(reject, LOGIN_MINUTES * 60_000, error);
  });
  const pasted = async (): Promise<URL> => {
    const answer = await browser(link.href, over.signal);
    if (typeof answer !== "string") return arrived;
    if (URL.canParse(answer)) return new URL(answer);
    throw new GateError(
      "login_failed",
      "That is not the address that the browser was sent to.",
      "Run it again, and paste the whole address.",
    );
  };
  try {
    return await Promise.race([arrived, pasted(), expired]);
  } finally {
    clearTimeout(timer);
    over.abort();
  }
}
