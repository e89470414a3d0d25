import { chmodSync, mkdirSync, realpathSync } from "node:fs";
import { join, resolve } from "node:path";
import { GateError, messageOf } from "./errors.js";
import { withReserve } from "./reserve.js";

/** Where approvals, pins, private homes, packages and the audit log live. Creates nothing. */
export function stateRoot(env: NodeJS.ProcessEnv, home: string): string {
  if (env.SOBA_GATE_HOME) return resolve(env.SOBA_GATE_HOME);
  if (process.platform === "darwin") return join(home, "Library/Application Support/soba-gate");
  if (process.platform === "win32") return join(env.LOCALAPPDATA || join(home, "AppData/Local"), "soba-gate/Data");
  return resolve(env.XDG_STATE_HOME || join(home, ".local/state"), "soba-gate");
}

/** Creates a directory under the state root that only this user can enter, and returns its real path. */
export function privateDirectory(root: string, ...segments: string[]): string {
  const directory = join(root, ...segments);
  try {
    withReserve(root, () => mkdirSync(directory, { recursive: true, mode: 0o700 }));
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
