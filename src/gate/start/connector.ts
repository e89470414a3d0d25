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
  /** Told of each tool result's texts before the caller gets it. Returns what the caller should be told besides. */
  answered?(texts: readonly string[]): string | undefined;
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
