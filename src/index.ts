/** `soba-gate`. Everything here is a promise to callers, so it is kept small. */

export type { CredentialStore } from "./auth/keychain.js";
export { type ErrorCode, type Failure, GateError } from "./base/errors.js";
export type {
  ContentBlock,
  Progress,
  PromptResult,
  ReadResult,
  Reply,
  Resource,
  ToolResult,
} from "./client/messages.js";
export type {
  Abilities,
  Answer,
  AuthStatus,
  Browser,
  CallOptions,
  Elicit,
  ElicitRequest,
  Explanation,
  GatedPrompt,
  GatedTool,
  GatewayEvents,
  GatewayOptions,
  Prompt,
  PromptReference,
  PromptRequest,
  ReloadReport,
  ServerState,
  ServerStatus,
  Status,
  ToolReference,
} from "./gate/api.js";
export type { CommandResult } from "./hosts/commands.js";
export { type Gateway, openGateway } from "./hosts/library.js";
export { type OpenAiTool, toOpenAiTools } from "./hosts/openai.js";
export type { TrustMode } from "./policy/config/entry.js";
