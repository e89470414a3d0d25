/**
 * A tool's annotations. Hosts skip their own prompts on these, so local policy sets them, and a server's claim can
 * only add a warning. A tool that policy lets run gets no warning of ours: some hosts would refuse it unattended.
 */
import type { ToolDefinition } from "./pins.js";

interface Standing {
  readonly asks: boolean;
  /** Whether the sandbox keeps the server from changing anything. */
  readonly readOnly: boolean;
}

export function hintsFor(
  claims: ToolDefinition["annotations"] = {},
  { asks, readOnly }: Standing,
): Record<string, unknown> {
  // Beside a claim to be read-only the other hints have no force, and they must not gain any as that claim is dropped.
  const warns = (hint: string): boolean => claims[hint] === true && claims.readOnlyHint !== true;
  const { idempotentHint, ...rest } = claims;
  return {
    ...rest,
    readOnlyHint: readOnly && claims.readOnlyHint !== false && !warns("destructiveHint"),
    destructiveHint: asks || warns("destructiveHint"),
    openWorldHint: asks || warns("openWorldHint"),
    ...(idempotentHint !== undefined && { idempotentHint: !asks && idempotentHint }),
  };
}
