/** The library's public types. Programs are written against these: add to them, and never change them. */
import type { CredentialStore } from "../auth/keychain.js";
import type { Failure } from "../base/errors.js";
import type { LogLevel, Progress, Question, Reply, Root, Sampled, Sampling, UrlQuestion } from "../client/messages.js";
import type { TrustMode } from "../policy/config/entry.js";
import type { PromptDefinition, ToolDefinition } from "../policy/pins.js";

export interface GatewayOptions extends Abilities {
  /** Default: the nearest directory at or above the current one that has `.soba/mcp.json`. */
  readonly projectRoot?: string;
  /** Default: `.soba/mcp.json` in the project. */
  readonly configFile?: string;
  /** The user's own servers instead of the project's. Default: only in a project that has no config. */
  readonly user?: boolean;
  /** Asks the user. Without it, prompts go to `soba-gate watch` or else the desktop, and with neither are denied. */
  readonly prompt?: Prompt;
  /** Shows the user a login page. Without it, `auth login` says that this host cannot run one. */
  readonly browser?: Browser;
  /** Where placeholders, `HOME`, `PATH` and `SOBA_GATE_HOME` come from. Default: `process.env`. */
  readonly env?: Readonly<Record<string, string | undefined>>;
  /** Default: the user's `credentialHelper`, or else the OS keychain. */
  readonly credentialStore?: CredentialStore;
}

/** What a host can do for a server. The server wrote each request: show it as its words, and escape it. */
export interface Abilities {
  /** Shows a server's own question. Without it, every question is declined. */
  readonly elicit?: Elicit;
  /** Offers the user a server's link. Without it, every link is declined. */
  readonly elicitUrl?: (request: UrlQuestion & FromServer) => Reply | Promise<Reply>;
  /** Runs the host's model, once `permissions.sampling` has let the request through. */
  readonly sample?: (request: Sampling & FromServer) => Sampled | Promise<Sampled>;
  /** The directories that the user works in. A server is told only those that it may see. Default: the project. */
  readonly roots?: (request: FromServer) => readonly Root[] | Promise<readonly Root[]>;
}

export interface FromServer {
  readonly server: string;
  /** Aborts when the answer is no longer needed. */
  readonly signal: AbortSignal;
}

/**
 * Opens `url`, which is for the user's eyes only: keep it out of logs and of the model's context. It may resolve with
 * the URL that the browser was sent back to, for when that is on another machine. `signal` aborts once the login is over.
 */
export type Browser = (url: string, signal: AbortSignal) => unknown;

/** `recipient` is for a prompt that names one. It allows this tool with that recipient, for this session. */
export type Answer = "deny" | "once" | "recipient" | "session" | "always";
export type Prompt = (request: PromptRequest) => Answer | Promise<Answer>;

/** Every string here is redacted, and `title`, `text` and `fullText` are safe to print in a terminal. */
export type PromptRequest = PromptSubject & {
  readonly server: string;
  readonly trustMode: TrustMode;
  readonly sandboxed: boolean;
  readonly title: string;
  /** What to show. Each long value is visibly shortened. */
  readonly text: string;
  /** The same with nothing shortened, to show on request. */
  readonly fullText: string;
  /** Aborts when the answer is no longer needed. */
  readonly signal: AbortSignal;
};

export type PromptSubject =
  | { readonly kind: "approve" | "pins" }
  | ({
      readonly kind: "call";
      readonly arguments: Readonly<Record<string, unknown>>;
      readonly rule: string;
      /** It is asked because of what the host has received, so no earlier answer about the tool covers it. */
      readonly aboutFlow?: true;
      /** The arguments that say where the call goes, on one line. */
      readonly recipient?: string;
    } & (
      | { readonly method?: undefined; readonly name: string; readonly tool: string }
      /** A read, a prompt or sampling, such as `resources/read`. */
      | { readonly method: string; readonly name?: undefined; readonly tool?: undefined }
    ))
  | { readonly kind: "network"; readonly host: string; readonly port: number };

export type Elicit = (request: ElicitRequest) => Reply | Promise<Reply>;

/** The server wrote `message` and `requestedSchema`: show them as its words, and escape them for your display. */
export interface ElicitRequest extends Question {
  readonly server: string;
  readonly signal: AbortSignal;
}

/** Its `prompt` and abilities replace the gateway's own while this request runs. */
export interface CallOptions extends Abilities {
  readonly signal?: AbortSignal;
  readonly onProgress?: (progress: Progress) => void;
  readonly prompt?: Prompt;
  /** The request's `_meta`, such as a `traceparent`. */
  readonly meta?: Readonly<Record<string, unknown>>;
  /** The least that the server should log. Its messages come as `notification` events. */
  readonly logLevel?: LogLevel;
}

/** A model-facing name, or the exact pair. */
export type ToolReference = string | { readonly server: string; readonly tool: string };

/** Its `annotations` are the server's own claims, unless it `asks` or is `readOnly`. Decide by those two. */
export interface GatedTool extends Pick<ToolDefinition, "title" | "icons" | "outputSchema" | "annotations" | "_meta"> {
  /** What a model sees: unique, and at most 64 characters. */
  readonly name: string;
  readonly server: string;
  /** The server's own name for it. */
  readonly tool: string;
  readonly description: string;
  readonly inputSchema: Readonly<Record<string, unknown>>;
  readonly trustMode: TrustMode;
  /** Whether a call needs the user's answer. */
  readonly asks: boolean;
  /** Whether the sandbox keeps the server from changing anything. The server has no say in this. */
  readonly readOnly: boolean;
}

export interface GatedPrompt extends PromptDefinition {
  /** Unique, like a tool's. */
  readonly name: string;
  readonly server: string;
  /** The server's own name for it. */
  readonly prompt: string;
}

export type PromptReference = string | { readonly server: string; readonly prompt: string };

/** A prompt, or a server's resource template. */
export type Completable = PromptReference | { readonly server: string; readonly template: string };

export interface CompleteOptions extends Pick<CallOptions, "signal" | "meta"> {
  /** The arguments that are filled in already. */
  readonly context?: Readonly<Record<string, string>>;
}

export type ServerState = "idle" | "starting" | "ready" | "degraded" | "stopping" | "stopped" | "crashed";

export interface ServerStatus {
  readonly id: string;
  /** These two are null when the entry could not be read. */
  readonly transport: "stdio" | "streamableHttp" | "sse" | null;
  readonly trustMode: TrustMode | null;
  readonly enabled: boolean;
  readonly approved: boolean;
  readonly sandboxed: boolean;
  /** What confines a sandboxed stdio server on this machine. */
  readonly backend?: "bubblewrap" | "landlock";
  readonly state: ServerState;
  readonly lifecycle?: "modern" | "legacy";
  readonly protocolVersion?: string;
  readonly auth?: AuthStatus;
  /** What an `npx`, `bunx` or `uvx` entry has resolved to. */
  readonly package?: { readonly name: string; readonly version: string };
  readonly restarts: number;
  readonly withheldTools: readonly string[];
  readonly warnings: readonly string[];
  readonly error?: Failure;
  readonly nextAction?: string;
}

export interface AuthStatus {
  readonly type: "none" | "bearerEnv" | "apiKeyEnv" | "oauth" | "clientCredentials";
  readonly state: "not_needed" | "configured" | "missing_variable" | "rejected" | "login_required" | "logged_in";
  readonly scopes?: readonly string[];
  readonly expiresAt?: string;
  readonly nextAction?: string;
}

export interface Status {
  readonly servers: readonly ServerStatus[];
  readonly warnings: readonly string[];
  /** Why there are no servers, when the config file is missing or cannot be read. */
  readonly error?: Failure;
}

export interface Explanation {
  readonly id: string;
  readonly trustMode: TrustMode;
  readonly approved: boolean;
  readonly sandboxed: boolean;
  readonly read: readonly string[];
  readonly write: readonly string[];
  readonly network: readonly string[];
  readonly otherPublicHosts: "allow" | "ask" | "deny";
  /** Names of the credentials that the server really holds, and of those that it holds a stand-in for. */
  readonly credentials: readonly string[];
  readonly standIns: readonly string[];
  readonly warnings: readonly string[];
  /** All of it, with the reasons, for a person. */
  readonly text: string;
}

export interface ReloadReport {
  readonly added: readonly string[];
  readonly removed: readonly string[];
  readonly restarted: readonly string[];
  /** Running servers whose new entry is not approved, is disabled or failed to start. */
  readonly stopped: readonly string[];
}

export interface GatewayEvents {
  state: { readonly server: string; readonly state: ServerState; readonly error?: Failure };
  tools: readonly GatedTool[];
  audit: Readonly<Record<string, unknown>>;
  /** A server's own notifications, redacted: `notifications/message` for its log, `notifications/resources/updated`, and so on. */
  notification: {
    readonly server: string;
    readonly method: string;
    readonly params: Readonly<Record<string, unknown>>;
  };
  /** Something for the user to read, such as an install's progress. Safe to print. */
  notice: { readonly server: string; readonly message: string };
}
