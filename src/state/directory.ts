import { chmodSync, mkdirSync, realpathSync } from "node:fs";
import { join, resolve } from "node:path";
import envPaths from "env-paths";
import { GateError, messageOf } from "../errors.js";

/** Where approvals, pins, private homes, packages and the audit log live. Creates nothing. */
export function stateRoot(env: NodeJS.ProcessEnv): string {
  if (env.SOBA_GATE_HOME) return resolve(env.SOBA_GATE_HOME);
  const paths = envPaths("soba-gate", { suffix: "" });
  // env-paths calls the XDG state directory "log"; elsewhere logs are disposable, so data is the match.
  return process.platform === "linux" ? paths.log : paths.data;
}

/** Creates a directory under the state root that only this user can enter, and returns its real path. */
export function privateDirectory(root: string, ...segments: string[]): string {
  const directory = join(root, ...segments);
  try {
    mkdirSync(directory, { recursive: true, mode: 0o700 });
    chmodSync(root, 0o700);
    return realpathSync(directory);
  } catch (error) {
    throw stateUnavailable(directory, error);
  }
}

export function stateUnavailable(path: string, error: unknown): GateError {
  return new GateError(
    "state_unavailable",
    `Cannot use ${path}: ${messageOf(error)}`,
    "Free some space or fix its permissions, or point SOBA_GATE_HOME at a writable directory.",
  );
}
