/** Finds a server's authorization server, in MCP's order, and checks that each document is about what it should be. */
import { buildDiscoveryUrls, checkResourceAllowed } from "@modelcontextprotocol/client";
import type { AuthorizationServer } from "oauth4webapi";
import { isRecord } from "../config/values.js";
import { GateError } from "../errors.js";
import type { GuardedFetch } from "../net/fetch.js";
import { withoutQuery } from "./vault.js";

export interface Discovered {
  readonly resource: string;
  readonly scopes: readonly string[];
  readonly provider: AuthorizationServer;
}

type Document = Record<string, unknown>;

export async function discover(
  serverUrl: string,
  advertised: URL | undefined,
  http: GuardedFetch,
): Promise<Discovered> {
  const { origin, pathname } = new URL(serverUrl);
  const wellKnown = `${origin}/.well-known/oauth-protected-resource`;
  const about = await firstDocument([advertised, wellKnown + pathname.replace(/\/$/, ""), wellKnown], http);
  const resource = String(about?.resource ?? withoutQuery(serverUrl));
  if (
    !URL.canParse(resource) ||
    !checkResourceAllowed({ requestedResource: serverUrl, configuredResource: resource })
  ) {
    throw faulty(`The server's OAuth metadata is for another resource, ${resource}.`);
  }
  // Before 2025-06-18, a server was its own authorization server.
  const issuer = stringsIn(about?.authorization_servers)[0] ?? origin;
  if (!URL.canParse(issuer)) throw faulty("The server names an authorization server that is not a URL.");

  const metadata = await firstDocument(
    buildDiscoveryUrls(issuer).map(({ url }) => url),
    http,
  );
  if (!metadata) {
    throw new GateError(
      "login_failed",
      `${issuer} publishes no OAuth metadata.`,
      'If the server takes a token or key, use "bearerEnv" or "apiKeyEnv".',
    );
  }
  if (String(metadata.issuer).replace(/\/$/, "") !== issuer.replace(/\/$/, "")) {
    throw faulty(`The metadata of ${issuer} names another issuer, ${metadata.issuer}.`);
  }
  if (!stringsIn(metadata.code_challenge_methods_supported).includes("S256"))
    throw faulty(`${issuer} does not offer PKCE with S256.`);
  for (const name of ["authorization_endpoint", "token_endpoint"]) {
    if (!URL.canParse(String(metadata[name]))) throw faulty(`The metadata of ${issuer} has no ${name}.`);
    await http.check(new URL(String(metadata[name])));
  }
  return { resource, scopes: stringsIn(about?.scopes_supported), provider: metadata as unknown as AuthorizationServer };
}

export function stringsIn(list: unknown): string[] {
  return Array.isArray(list) ? list.filter((item) => typeof item === "string") : [];
}

/** Real providers send null and empty strings for what they mean to leave out. */
export async function documentIn(response: Response): Promise<Document | undefined> {
  const json: unknown = await response.json().catch(() => undefined);
  return isRecord(json)
    ? Object.fromEntries(Object.entries(json).filter(([, value]) => value !== null && value !== ""))
    : undefined;
}

async function firstDocument(urls: (string | URL | undefined)[], http: GuardedFetch): Promise<Document | undefined> {
  for (const url of new Set(urls.filter((each) => each !== undefined).map(String))) {
    const response = await http.fetch(url, { headers: { accept: "application/json" } });
    const document = response.ok ? await documentIn(response) : undefined;
    if (document) return document;
  }
  return undefined;
}

function faulty(cause: string): GateError {
  return new GateError("login_failed", cause, 'Check "url", or report it to the server\'s operator.');
}
