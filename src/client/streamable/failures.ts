/** A name and a next step for each way in which an HTTP exchange fails. */
import { GateError } from "../../base/errors.js";

export function notMcp(what: string): GateError {
  const hint =
    'Point "url" at the Streamable HTTP endpoint, often /mcp: not at an old /sse endpoint or a web page. If it has only the old one, add "type": "sse".';
  return new GateError("malformed_sse", `The server answered with ${what}, not with MCP.`, hint);
}

export function noAnswerIn(type: string): GateError {
  if (type !== "application/json")
    return notMcp(type === "text/html" ? "a web page" : `content of type ${type || "unknown"}`);
  const hint = "Check that it is an MCP server, or report it to its authors.";
  return new GateError("protocol_error", "The server's reply is not a JSON-RPC answer to the request.", hint);
}

/** The one failure after which the gateway sends a call again, so it is only for a call that did not run. */
export function sessionExpired(status: number): GateError {
  const cause = `The server no longer knows this session (HTTP ${status}).`;
  return new GateError("session_expired", cause, "Try again; a new one is opened.");
}

export function rateLimited(waitMs: number): GateError {
  const hint = waitMs > 0 ? `Try again in ${Math.ceil(waitMs / 1000)} seconds.` : "Try again later.";
  return new GateError("http_429", "The server is limiting our requests (HTTP 429).", hint);
}

export function statusError(status: number, body: string): GateError {
  if (status === 405) return notMcp("HTTP 405, as an old /sse endpoint or a web page does");
  if (status === 404) {
    return new GateError(
      "http_404",
      "There is no MCP endpoint at this URL (HTTP 404).",
      'Check "url". It often ends in /mcp; an old /sse endpoint will not do.',
    );
  }
  const said = /^\s*</.test(body) || body.trim() === "" ? "" : ` It said: ${body.trim()}`;
  return new GateError(
    "http_error",
    `The server answered with HTTP ${status}.${said}`,
    "Try again later, or ask the server's operator.",
  );
}
