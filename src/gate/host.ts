/** The program that uses the gateway, and the advice that only it can give. */
import { advise, type Hint } from "../base/hint.js";
export interface HostProgram {
  /** For the audit log. */
  name: string;
  /** Whether it started this process, rather than being it. */
  isParent?: boolean;
  /** Whether a person types each of its calls, so that no outsider's text can have caused one. */
  readonly isPerson?: boolean;
  readonly toRestart: (id: string) => Hint;
  readonly withNobodyToAsk: string;
  /** Replaces the usual hint for a missing variable, for a host that does not pass exported ones on. */
  readonly toSetVariable?: (name: string) => Hint | undefined;
}

export const WATCH = "The user can run soba-gate watch in a terminal, and answer there when it is called again.";

export function hostNamed(name: string): HostProgram {
  return {
    name,
    toRestart: (id) => advise`run /mcp restart ${id}`,
    withNobodyToAsk: `${WATCH} Or they can set it to "allow" in "permissions.tools".`,
  };
}
