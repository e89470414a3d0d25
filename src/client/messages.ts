/** The parts of MCP that appear in our public types. They are our own, so that an SDK upgrade cannot change them. */

export type ContentBlock =
  | { type: "text"; text: string }
  | { type: "image" | "audio"; data: string; mimeType: string }
  | { type: "resource"; resource: { uri: string; mimeType?: string; text?: string; blob?: string } }
  | { type: "resource_link"; uri: string; name: string; description?: string; mimeType?: string };

export interface ToolResult {
  content: ContentBlock[];
  structuredContent?: unknown;
  isError?: boolean;
  /** `"soba-gate/originalBytes"` is here when, and only when, the gateway cut the result. */
  _meta?: Record<string, unknown>;
}

export type ResourceContents = Extract<ContentBlock, { type: "resource" }>["resource"];

export interface ReadResult {
  contents: ResourceContents[];
  /** As in a tool's result. */
  _meta?: Record<string, unknown>;
}

export interface PromptResult {
  description?: string;
  messages: { role: Role; content: ContentBlock }[];
  _meta?: Record<string, unknown>;
}

export interface Resource {
  readonly uri: string;
  readonly name: string;
  readonly title?: string;
  readonly description?: string;
  readonly mimeType?: string;
  readonly size?: number;
}

export interface Completion {
  readonly values: readonly string[];
  readonly total?: number;
  readonly hasMore?: boolean;
}

export const LOG_LEVELS = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];

export interface Progress {
  readonly progress: number;
  readonly total?: number;
  readonly message?: string;
}

/** A server's own question for the user (an MCP form elicitation). */
export interface Question {
  readonly message: string;
  readonly requestedSchema: {
    readonly type: "object";
    readonly properties: Readonly<Record<string, Readonly<Record<string, unknown>>>>;
    readonly required?: readonly string[];
  };
}

export type Reply =
  | { action: "accept"; content?: Record<string, string | number | boolean | string[]> }
  | { action: "decline" | "cancel" };

/** A server's request that the user open a page (an MCP URL elicitation). */
export interface UrlQuestion {
  readonly message: string;
  readonly url: string;
  readonly elicitationId?: string;
}

/** What a server wants a model to continue (the parameters of MCP's `sampling/createMessage`). */
export interface Sampling {
  readonly messages: readonly { readonly role: Role; readonly content: ContentBlock | ContentBlock[] }[];
  readonly systemPrompt?: string;
  readonly maxTokens: number;
  readonly temperature?: number;
  readonly stopSequences?: readonly string[];
  readonly modelPreferences?: Readonly<Record<string, unknown>>;
}

export interface Sampled {
  readonly role: Role;
  readonly content: ContentBlock;
  readonly model: string;
  readonly stopReason?: string;
}

export interface Root {
  readonly uri: string;
  readonly name?: string;
}

type Role = "user" | "assistant";

/** The JSON-RPC error whose `data.elicitations` are pages for the user to open first. */
export const URL_REQUIRED = -32042;
