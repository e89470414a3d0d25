/** SOBA exports no types. These match its own structurally. */
import type { TrustMode } from "../../policy/config/entry.js";

export interface SobaTool {
  name: string;
  label: string;
  description: string;
  /** The server's whole JSON Schema. SOBA's type for a property is narrower than what servers send. */
  parameters: { type: "object"; properties: Record<string, never> };
  toolType: "function";
  semantics: {
    effects: ("inspect" | "mutation" | "execute")[];
    parallelSafe: boolean;
    restrictedMode: "allow" | "deny";
  };
  execute(
    args: Record<string, unknown>,
    context: { cwd: string; sessionId?: string },
    signal?: AbortSignal,
  ): Promise<SobaResult>;
}

export interface SobaResult {
  content: { type: "text"; text: string }[];
  isError: boolean;
  error?: {
    code: string;
    category: "aborted" | "permission" | "timeout" | "trust" | "validation" | "unknown";
    retryable: boolean;
    nextAction: string;
    fingerprint: string;
  };
  details?: { mcp: { isError: boolean; structuredContent?: unknown; truncated: boolean; originalBytes: number } };
}

export interface SobaRegistry {
  register(tool: SobaTool): void;
  unregister(name: string): unknown;
  has(name: string): boolean;
}

export interface SobaPermissionRequest {
  toolName: string;
  toolCallId: string;
  description: string;
  reason: string;
  level: TrustMode;
  trustLevel: TrustMode;
  approvalKind: "tool";
  approvalValue: string;
}

export type SobaPrompt = (request: SobaPermissionRequest) => Promise<"deny" | "once" | "session" | "repo" | "full">;
