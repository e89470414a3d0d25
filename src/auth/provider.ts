/** Requests to an authorization server. oauth4webapi's errors hold the token response, so none of them gets out. */

import * as oauth from "oauth4webapi";
import { GateError, messageOf } from "../base/errors.js";
import { advise, cli, type Hint } from "../base/hint.js";
import type { GuardedFetch } from "../net/fetch.js";
import type { OAuthSettings } from "../policy/config/entry.js";
import type { Redactor } from "../redact/redactor.js";
import { documentIn, stringsIn } from "./discovery.js";
import type { Login, OAuthClient, Tokens } from "./vault.js";

export interface OAuthHttp {
  readonly http: GuardedFetch;
  readonly redactor: Pick<Redactor, "add" | "addToken" | "text">;
}

export interface Authorization {
  readonly callback: URL;
  readonly state: string;
  readonly verifier: string;
  readonly redirectUri: string;
  readonly scopes: readonly string[];
}

const CHECK_AUTH = 'Try again, and check "auth" against the provider\'s settings.';
export const WITHOUT_RESOURCE =
  'If the provider refuses the "resource" parameter, add "resource": false to "auth", or give the value that it expects.';
const AUTH_METHODS = ["none", "client_secret_basic", "client_secret_post"];
/** Providers have many names for a grant that is over, and few for trouble that will pass. */
const PASSING_ERROR = /temporar|unavailable|server_?error|internal|time_?out|slow_down|rate_?limit|too_many/i;
const PASSING_STATUSES = [407, 408, 425, 429];

export function register(
  provider: oauth.AuthorizationServer,
  redirectUri: string,
  scopes: readonly string[],
  channel: OAuthHttp,
): Promise<OAuthClient> {
  return translated("Registering the client", CHECK_AUTH, async () => {
    const supported = stringsIn(provider.token_endpoint_auth_methods_supported);
    const method = AUTH_METHODS.find((each) => supported.includes(each)) ?? "none";
    const metadata = {
      client_name: "soba-gate",
      application_type: "native",
      redirect_uris: [redirectUri],
      grant_types: ["authorization_code", "refresh_token"],
      response_types: ["code"],
      token_endpoint_auth_method: method,
      ...(scopes.length > 0 && { scope: scopes.join(" ") }),
    };
    const response = await oauth.dynamicClientRegistrationRequest(provider, metadata, optionsFor(channel));
    const client = await oauth.processDynamicClientRegistrationResponse(
      await tidied(response, 201, (fields) => ({ client_secret_expires_at: 0, ...fields })),
    );
    const secret = client.client_secret as string | undefined;
    if (secret) channel.redactor.addToken(secret);
    const granted = client.token_endpoint_auth_method as string | undefined;
    return { id: client.client_id as string, secret, method: granted ?? methodFor(provider, secret) };
  });
}

export function methodFor(provider: oauth.AuthorizationServer, secret: string | undefined): string {
  const supported = stringsIn(provider.token_endpoint_auth_methods_supported);
  return secret ? (AUTH_METHODS.slice(1).find((each) => supported.includes(each)) ?? "client_secret_basic") : "none";
}

export function exchangeCode(
  provider: oauth.AuthorizationServer,
  { client, resource }: Login,
  given: Authorization,
  channel: OAuthHttp,
): Promise<Tokens> {
  return translated("The login", CHECK_AUTH, async () => {
    const who = { client_id: client.id };
    const parameters = oauth.validateAuthResponse(provider, who, given.callback, given.state);
    const options = { ...optionsFor(channel), additionalParameters: resource ? { resource } : undefined };
    const response = await oauth.authorizationCodeGrantRequest(
      provider,
      who,
      authenticationOf(client),
      parameters,
      given.redirectUri,
      given.verifier,
      options,
    );
    const issued = await oauth.processAuthorizationCodeResponse(provider, who, await tidiedTokens(response));
    return tokensOf(issued, { scopes: given.scopes }, channel);
  });
}

/** Empty if the parameter is to be left out. */
export function resourceFor({ resource }: Pick<OAuthSettings, "resource">, discovered: string): string {
  return (resource ?? discovered) || "";
}

export function grantToClient(
  provider: oauth.AuthorizationServer,
  client: { readonly id: string; readonly authentication: oauth.ClientAuth },
  { resource, scopes }: { readonly resource: string; readonly scopes: readonly string[] },
  channel: OAuthHttp,
): Promise<Tokens> {
  return translated("Getting a token for the client", CHECK_AUTH, async () => {
    const who = { client_id: client.id };
    const parameters = { ...(resource && { resource }), ...(scopes.length > 0 && { scope: scopes.join(" ") }) };
    const response = await oauth.clientCredentialsGrantRequest(
      provider,
      who,
      client.authentication,
      parameters,
      optionsFor(channel),
    );
    const issued = await oauth.processClientCredentialsResponse(provider, who, await tidiedTokens(response));
    return tokensOf(issued, { scopes }, channel);
  });
}

/** Undefined when the provider says that the grant is over. Any other failure leaves the login as it is. */
export function refresh(
  { provider, client, resource, tokens }: Login,
  channel: OAuthHttp,
  id: string,
): Promise<Tokens | undefined> {
  const hint = advise`The login is kept: try again later. If this lasts, run ${cli(`auth login ${id}`)}`;
  return translated("Refreshing the login", hint, async () => {
    if (!tokens?.refresh) return undefined;
    const who = { client_id: client.id };
    const options = { ...optionsFor(channel), additionalParameters: resource ? { resource } : undefined };
    const response = await oauth.refreshTokenGrantRequest(
      provider,
      who,
      authenticationOf(client),
      tokens.refresh,
      options,
    );
    if (await isRefusal(response.clone())) return undefined;
    return tokensOf(
      await oauth.processRefreshTokenResponse(provider, who, await tidiedTokens(response)),
      tokens,
      channel,
    );
  });
}

async function isRefusal(response: Response): Promise<boolean> {
  const { status } = response;
  const { error } = await documentIn(response);
  if (status >= 500 || PASSING_STATUSES.includes(status) || PASSING_ERROR.test(JSON.stringify(error) ?? ""))
    return false;
  return Boolean(error) || status === 400 || status === 401;
}

/** Whether the provider was told. */
export async function revoke({ provider, client, tokens }: Login, channel: OAuthHttp): Promise<boolean> {
  if (!provider.revocation_endpoint || !tokens) return false;
  const told: boolean[] = [];
  for (const token of [tokens.refresh, tokens.access].filter((each) => each !== undefined)) {
    const request = oauth.revocationRequest(
      provider,
      { client_id: client.id },
      authenticationOf(client),
      token,
      optionsFor(channel),
    );
    told.push(
      await request.then(
        ({ ok }) => ok,
        () => false,
      ),
    );
  }
  return told[0] === true;
}

export function protect(
  { client, tokens }: Pick<Partial<Login>, "client" | "tokens">,
  redactor: OAuthHttp["redactor"],
): void {
  for (const secret of [client?.secret, tokens?.access, tokens?.refresh]) if (secret) redactor.addToken(secret);
}

function tokensOf(
  issued: oauth.TokenEndpointResponse,
  before: Pick<Tokens, "scopes" | "refresh">,
  { redactor }: OAuthHttp,
): Tokens {
  const tokens = {
    access: issued.access_token,
    refresh: issued.refresh_token ?? before.refresh,
    expiresAt: issued.expires_in ? Date.now() + issued.expires_in * 1000 : undefined,
    scopes: issued.scope?.split(" ") ?? before.scopes,
  };
  protect({ tokens }, redactor);
  return tokens;
}

export function authenticationOf({ secret, method }: OAuthClient): oauth.ClientAuth {
  if (!secret || method === "none") return oauth.None();
  if (method === "client_secret_post") return oauth.ClientSecretPost(secret);
  // The library also escapes "-", "_" and ".", which many providers never unescape.
  return (_provider, { client_id }, _body, headers) =>
    headers.set("authorization", `Basic ${btoa(`${encodeURIComponent(client_id)}:${encodeURIComponent(secret)}`)}`);
}

function optionsFor({ http }: OAuthHttp): oauth.HttpRequestOptions<"POST", string | URLSearchParams> {
  // Our fetch has the stricter rule: plain http on loopback only, and only for a server that is there too.
  return { [oauth.customFetch]: http.fetch, [oauth.allowInsecureRequests]: true };
}

/** MCP tokens are bearer tokens whatever a provider calls them, and we have no use for an ID token. */
function tidiedTokens(response: Response): Promise<Response> {
  return tidied(response, 200, ({ id_token: _, scope, ...fields }) => ({
    ...fields,
    token_type: "bearer",
    scope: Array.isArray(scope) ? scope.join(" ") : scope,
  }));
}

async function tidied(
  response: Response,
  status: number,
  change: (fields: Record<string, unknown>) => object,
): Promise<Response> {
  const fields = await documentIn(response);
  if (response.ok && !fields.error) return Response.json(change(fields), { status });
  throw new Error(stringsIn([`HTTP ${response.status}`, fields.error, fields.error_description]).join(": "));
}

async function translated<T>(what: string, hint: string | Hint, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    if (error instanceof GateError) throw error;
    const refused = error instanceof oauth.AuthorizationResponseError;
    const why = refused ? [error.error, error.error_description].filter(Boolean).join(": ") : messageOf(error);
    throw new GateError(
      "login_failed",
      `${what} failed: ${why}`,
      /invalid_target|\bresource\b/i.test(why) ? WITHOUT_RESOURCE : hint,
    );
  }
}
