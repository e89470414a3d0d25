/** What a remote entry's URL and headers may be, as written and again after expansion. */

const OWNED_BY_TRANSPORT = new Set([
  "connection",
  "content-length",
  "host",
  "keep-alive",
  "last-event-id",
  "mcp-session-id",
  "proxy-authenticate",
  "proxy-authorization",
  "te",
  "trailer",
  "transfer-encoding",
  "upgrade",
]);

export function headerNameProblem(name: string): string | undefined {
  if (!/^[!#$%&'*+.^`|~\w-]+$/.test(name)) return "This is not an HTTP header name.";
  return OWNED_BY_TRANSPORT.has(name.toLowerCase()) ? "The transport sets this header itself." : undefined;
}

export function isHeaderValue(value: string): boolean {
  return /^[\t\x20-\x7e\x80-\xff]*$/.test(value);
}

function isLoopbackUrl({ hostname }: URL): boolean {
  return hostname === "localhost" || hostname === "[::1]" || /^127(\.\d+){3}$/.test(hostname);
}

/** Never quotes the URL, which may hold a key. */
export function urlProblem(text: string): string | undefined {
  if (!URL.canParse(text)) return "This is not a URL.";
  const url = new URL(text);
  if (url.username || url.password) return 'A URL may not hold a user name or password; use "auth" or "headers".';
  if (url.protocol === "https:" || (url.protocol === "http:" && isLoopbackUrl(url))) return undefined;
  return "The URL must use https, or http on localhost.";
}
