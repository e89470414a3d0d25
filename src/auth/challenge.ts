/** What a 401 or 403 asks for. One response may hold several challenges, such as a proxy's Basic before the server's Bearer. */
export interface Challenge {
  readonly error: string | undefined;
  readonly scopes: readonly string[];
  readonly metadataUrl: string | undefined;
}

/** A scheme, or a parameter with its quoted or bare value. */
const PART = /([^\s,="]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?/g;

export function challengeIn({ headers }: Response, serverUrl: string): Challenge {
  const bearer = new Map<string, string>();
  const others = new Map<string, string>();
  let parameters = bearer;
  for (const [, name = "", quoted, bare] of (headers.get("www-authenticate") ?? "").matchAll(PART)) {
    const key = name.toLowerCase();
    const value = quoted?.replace(/\\(.)/g, "$1") ?? bare;
    if (value === undefined) parameters = key === "bearer" ? bearer : others;
    else if (!parameters.has(key)) parameters.set(key, value);
  }
  const metadata = bearer.get("resource_metadata") ?? others.get("resource_metadata");
  return {
    error: bearer.get("error"),
    scopes: bearer.get("scope")?.split(" ").filter(Boolean) ?? [],
    metadataUrl: metadata && URL.canParse(metadata, serverUrl) ? new URL(metadata, serverUrl).href : undefined,
  };
}
