/** The way to one approved server. A start may open it again, to try the other protocol era or to compare listings. */

import { adviceOf, asGateError, GateError } from "../../base/errors.js";
import { type Hint, sentences } from "../../base/hint.js";
import type { Link } from "../../client/link.js";
import type { AdvisedCall } from "../ports.js";
export interface Connector {
  open(): Promise<Link>;
  /** What confines the server, once it is open. */
  backend?(): string | undefined;
  /** What may put right the failure that this text tells of, given what was refused after `since`. */
  advise?(text: string, since: number, call?: AdvisedCall): Hint | undefined;
  /** For a sandbox, once it is open. */
  files?(): Files | undefined;
}

/** What a request has to do with a sandbox's files. */
export interface Files {
  /** Resolves once every secret that has appeared is hidden. */
  begin(callId: string, subject: string): Promise<void>;
  /** Resolves once what the request did to files is recorded, and can be taken back. */
  end(callId: string): Promise<void>;
  /** Told of a tool result's texts before the caller gets it. */
  answered(texts: readonly string[]): Answered;
}

export interface Answered {
  /** What the caller should be told besides. */
  readonly notes: readonly string[];
  /** Paths that the result may not name. */
  readonly withheld: readonly string[];
}

/** A warning about the entry is often the cause, as when a placeholder in another host's spelling was sent as text. */
export function withAdvice(
  thrown: unknown,
  connector: Connector,
  since: number,
  warnings: readonly string[],
  call?: AdvisedCall,
): GateError {
  const error = asGateError(thrown);
  // Neither comes from the server, so neither says what it needs.
  if (error.code === "aborted" || error.code === "internal") return error;
  const advice = connector.advise?.(error.message, since, call) ?? adviceOf(error);
  return new GateError(
    error.code,
    error.message,
    sentences([...warnings.map((warning) => `Warning: ${warning}`), advice]),
  );
}
