/**
 * A tool's annotations. A host decides by them whether to ask, and a missing one counts as a warning, so they pass as
 * the server sent them. Only what we know better is changed.
 */
import type { ToolDefinition } from "./pins.js";

type Annotations = ToolDefinition["annotations"];

interface LocalFacts {
  /** Whether local policy asks about the tool. */
  readonly asks: boolean;
  /** Whether the sandbox keeps the server from changing anything. */
  readonly readOnly: boolean;
}

export function hintsFor(claims: Annotations, { asks, readOnly }: LocalFacts): Annotations {
  if (asks) {
    return {
      ...claims,
      readOnlyHint: false,
      destructiveHint: true,
      openWorldHint: true,
      ...(claims?.idempotentHint === true && { idempotentHint: false }),
    };
  }
  const serverWarns = claims?.readOnlyHint === false || claims?.destructiveHint === true;
  return readOnly && !serverWarns ? { ...claims, readOnlyHint: true } : claims;
}
