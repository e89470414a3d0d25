/** A failure as a host gets it: a server's JSON-RPC error as that error, and one of ours in our voice. */

import { ProtocolError, ProtocolErrorCode } from "@modelcontextprotocol/server";
import { type ErrorCode, GateError, type RpcError } from "../../base/errors.js";
import { textOf } from "../../client/content.js";
import { type ToolResult, URL_REQUIRED, type UrlQuestion } from "../../client/messages.js";
import { hintForModel, inOurVoice } from "../../gate/call/voice.js";
import { isWebLink } from "../../gate/callbacks/server-requests.js";
import type { Sanitizer } from "../../redact/sanitizer.js";
import { quoted } from "./questions.js";

const { InvalidParams, MethodNotFound, InternalError } = ProtocolErrorCode;

const CODES: Partial<Record<ErrorCode, number>> = {
  unknown_tool: InvalidParams,
  unknown_prompt: InvalidParams,
  invalid_arguments: InvalidParams,
  unsupported: MethodNotFound,
};

/** A mismatch of headers or versions is between us and the server, and would send the host after the wrong fault. */
const ABOUT_THE_HOP = [-32020, -32022];

/** The SDK rewrites the code of an error that a handler throws, so the transport takes the error from `data`. */
export class Verbatim extends Error {
  readonly data = this;
  readonly error: RpcError;

  constructor(error: RpcError) {
    super(error.message);
    this.error = error;
  }
}

/** A model can act on a tool's result, so `forModel` gives it our refusals as one. Everything else is thrown. */
export function failureFor(thrown: unknown, sanitizer: Sanitizer, forModel: boolean): ToolResult {
  if (thrown instanceof ProtocolError || thrown instanceof Verbatim) throw thrown;
  const error = sanitizer.error(thrown);
  const { code, message, rpcError } = error;
  if (rpcError && ![...ABOUT_THE_HOP, URL_REQUIRED].includes(rpcError.code)) throw new Verbatim(rpcError);
  const links = linksIn(thrown).map(({ url }) => `\nThe server asks the user to open: ${sanitizer.diagnostic(url)}`);
  const block = inOurVoice(`${message}${links.join("")}\n${forModel ? hintForModel(error) : error.hint}`);
  if (forModel && code !== "unknown_tool") return { content: [block], isError: true };
  throw new ProtocolError(CODES[code] ?? InternalError, textOf(block));
}

/** The pages that a server of before 2026-07-28 wants the user to open before the request is made again. */
export function linksIn(thrown: unknown): UrlQuestion[] {
  const { code, data } = (thrown instanceof GateError && thrown.rpcError) || {};
  const { elicitations } = (code === URL_REQUIRED && (data as { elicitations?: unknown })) || {};
  return (Array.isArray(elicitations) ? elicitations.slice(0, 8) : []).filter(
    (link) => isWebLink(link?.url) && typeof link.message === "string",
  );
}

export function urlRequired(server: string, thrown: GateError): Verbatim {
  const elicitations = linksIn(thrown).map((link) => ({ ...link, message: quoted(server, link.message) }));
  return new Verbatim({ ...(thrown.rpcError as RpcError), data: { elicitations } });
}
