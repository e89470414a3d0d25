import { Hint } from "./hint.js";

/** Every error code, with the exit code that the CLI gives it. Both are public: add, never rename. */
const EXIT_CODES = {
  check_failed: 1,
  internal: 1,

  usage: 2,
  no_config: 2,
  config_invalid: 2,
  missing_variable: 2,
  unknown_server: 2,
  unknown_tool: 2,
  unknown_prompt: 2,
  unsupported: 2,
  invalid_arguments: 2,
  server_disabled: 2,

  not_approved: 3,
  denied: 3,
  tool_changed: 3,

  login_required: 4,
  login_unavailable: 4,
  login_failed: 4,
  insufficient_scope: 4,
  http_401: 4,

  spawn_failed: 5,
  install_failed: 5,
  crashed: 5,
  not_running: 5,
  timeout: 5,
  aborted: 5,
  no_tools: 5,
  protocol_error: 5,
  server_error: 5,
  limit_exceeded: 5,
  unreachable: 5,
  url_refused: 5,
  redirect_refused: 5,
  http_403: 5,
  http_404: 5,
  http_429: 5,
  http_error: 5,
  session_expired: 5,
  malformed_sse: 5,
  stream_ended: 5,

  sandbox_unavailable: 6,
  keychain_unavailable: 6,
  audit_unavailable: 6,
  state_unavailable: 6,
} as const;

export type ErrorCode = keyof typeof EXIT_CODES;

/** A failure as data: what `--json` prints and what status keeps. */
export interface Failure {
  readonly code: ErrorCode;
  readonly message: string;
  /** The next command or edit. */
  readonly hint: string;
}

export interface RpcError {
  readonly code: number;
  readonly message: string;
  readonly data?: unknown;
}

const advice = new WeakMap<GateError, string | Hint>();

/** The one error class. It never has a `cause`: foreign errors can hold tokens. */
export class GateError extends Error implements Failure {
  override readonly name = "GateError";
  readonly code: ErrorCode;
  readonly hint: string;
  /** With `server_error`: the server's own JSON-RPC error, redacted. */
  declare readonly rpcError?: RpcError;

  constructor(code: ErrorCode, message: string, hint: string | Hint, rpcError?: RpcError) {
    super(message);
    this.code = code;
    this.hint = String(hint);
    advice.set(this, hint);
    if (rpcError) this.rpcError = rpcError;
  }

  toJSON(): Failure {
    return { code: this.code, message: this.message, hint: this.hint };
  }
}

/** An error's hint before it was spelled, for another error or another reader. */
export function adviceOf(error: GateError): Hint {
  return new Hint([advice.get(error) ?? error.hint]);
}

export function exitCodeOf(code: ErrorCode): number {
  return EXIT_CODES[code];
}

export function isLoginFailure(code: ErrorCode): boolean {
  return EXIT_CODES[code] === EXIT_CODES.login_required;
}

/** A failure of the server, or of the way to it. */
export function isServerFailure(code: ErrorCode): boolean {
  return EXIT_CODES[code] === EXIT_CODES.server_error;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `ENOENT`-style code of a system error. */
export function errnoOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

export function asGateError(error: unknown): GateError {
  if (error instanceof GateError) return error;
  const hint =
    errnoOf(error) === "ERR_MODULE_NOT_FOUND"
      ? "If soba-gate was upgraded while it ran, restart the program that runs it. Otherwise install it again."
      : "This is a fault in soba-gate. Please report it.";
  return new GateError("internal", messageOf(error), hint);
}

/** Undefined if it throws. For where a failure is an answer, or is somebody else's to report. */
export function attempt<T>(step: () => T): T | undefined {
  try {
    return step();
  } catch {
    return undefined;
  }
}
