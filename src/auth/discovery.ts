/**
 * Finds a server's authorization server, in MCP's order, and checks that each document is about what it should be.
 * Sites answer unknown paths with anything at all, so a candidate that fails never keeps the next from being tried.
 */
import { buildDiscoveryUrls, checkResourceAllowed } from "@modelcontextprotocol/client";
import type { AuthorizationServer } from "oauth4webapi";
import { asGateError, GateError } from "../base/errors.js";
import { isRecord } from "../base/values.js";
import type { GuardedFetch } from "../net/fetch.js";
import { withoutQuery } from "./vault.js";

export interface Discovered {
  readonly resource: string;
  readonly scopes: readonly string[];
  readonly provider: AuthorizationServer;
}

type Document = Record<string, unknown>;

const MOST_ISSUERS = 10;

/** `vet` throws for an authorization server that this login cannot use. */
export async function discover(
  serverUrl: string,
  advertised: readonly (string | undefined)[],
  http: GuardedFetch,
  vet: (provider: AuthorizationServer) => Promise<void>,
): Promise<Discovered> {
  const { origin, pathname } = new URL(serverUrl);
  const wellKnown = `${origin}/.well-known/oauth-protected-resource`;
  const fetched = new Fetched(http);
  const about = await firstOf([...advertised, wellKnown + pathname.replace(/\/$/, ""), wellKnown], async (url) =>
    aboutResource(await fetched.document(url), serverUrl),
  );
  // Before 2025-06-18, a server was its own authorization server.
  const named = stringsIn(about?.authorization_servers).slice(0, MOST_ISSUERS);
  const issuers = named.length > 0 ? named : [origin];
  const provider = await firstOf(issuers, (issuer) => {
    if (!URL.canParse(issuer)) throw faulty("The server names an authorization server that is not a URL.");
    const urls = buildDiscoveryUrls(issuer).map(({ url }) => url.href);
    return firstOf(urls, async (url) => {
      const found = await aboutProvider(await fetched.document(url), issuer, http);
      if (found) await vet(found);
      return found;
    });
  });
  if (!provider) {
    throw new GateError(
      "login_failed",
      [`${issuers.join(", ")} publishes no OAuth metadata.`, ...fetched.troubles].join(" "),
      'If the server takes a token or key, use "bearerEnv" or "apiKeyEnv".',
    );
  }
  return {
    resource: String(about?.resource ?? withoutQuery(serverUrl)),
    scopes: stringsIn(about?.scopes_supported),
    provider,
  };
}

/** Providers differ on whether their own name ends in a slash. */
export function isSameIssuer(one: string, other: string): boolean {
  return one.replace(/\/$/, "") === other.replace(/\/$/, "");
}

export function stringsIn(list: unknown): string[] {
  return Array.isArray(list) ? list.filter((item) => typeof item === "string") : [];
}

/** Real providers answer with a form too, and send null and empty strings for what they mean to leave out. */
export async function documentIn(response: Response): Promise<Document> {
  const text = (await response.text()).trim();
  const fields: unknown = /^\w+=/.test(text)
    ? Object.fromEntries(new URLSearchParams(text))
    : await new Response(text).json().catch(() => undefined);
  return Object.fromEntries(
    Object.entries(isRecord(fields) ? fields : {}).filter(([, value]) => value !== null && value !== ""),
  );
}

/** Fetches documents that may not be there, and keeps what could explain their absence. */
class Fetched {
  readonly troubles = new Set<string>();
  readonly #http: GuardedFetch;

  constructor(http: GuardedFetch) {
    this.#http = http;
  }

  async document(url: string): Promise<Document> {
    try {
      const response = await this.#http.fetch(url, { headers: { accept: "application/json" } });
      if (response.ok) return await documentIn(response);
      if (response.status !== 404) this.troubles.add(`${new URL(url).origin} answered with HTTP ${response.status}.`);
    } catch (error) {
      const { code, message } = asGateError(error);
      if (code !== "redirect_refused" && code !== "limit_exceeded") throw error;
      this.troubles.add(message);
    }
    return {};
  }
}

/** The first result. If there is none, the first failure is thrown. */
async function firstOf<T>(
  candidates: readonly (string | undefined)[],
  attempt: (candidate: string) => Promise<T | undefined>,
): Promise<T | undefined> {
  let failure: unknown;
  for (const candidate of new Set(stringsIn(candidates))) {
    try {
      const result = await attempt(candidate);
      if (result) return result;
    } catch (error) {
      failure ??= error;
    }
  }
  if (failure) throw failure;
  return undefined;
}

function aboutResource(document: Document, serverUrl: string): Document | undefined {
  if (!document.authorization_servers && !URL.canParse(String(document.resource))) return undefined;
  const resource = String(document.resource ?? serverUrl);
  if (URL.canParse(resource) && checkResourceAllowed({ requestedResource: serverUrl, configuredResource: resource }))
    return document;
  throw faulty(`The server's OAuth metadata is for another resource, ${resource}.`);
}

async function aboutProvider(
  metadata: Document,
  issuer: string,
  http: GuardedFetch,
): Promise<AuthorizationServer | undefined> {
  if (!metadata.issuer) return undefined;
  if (!isSameIssuer(String(metadata.issuer), issuer))
    throw faulty(`The metadata of ${issuer} names another issuer, ${metadata.issuer}.`);
  const provider = metadata as unknown as AuthorizationServer;
  await checkEndpoint(provider, "token_endpoint", http);
  return provider;
}

export async function checkEndpoint(
  provider: AuthorizationServer,
  name: `${"token" | "authorization"}_endpoint`,
  http: GuardedFetch,
): Promise<void> {
  if (!URL.canParse(String(provider[name]))) throw faulty(`The metadata of ${provider.issuer} has no ${name}.`);
  await http.check(new URL(String(provider[name])));
}

export function faulty(cause: string): GateError {
  return new GateError("login_failed", cause, 'Check "url", or report it to the server\'s operator.');
}
