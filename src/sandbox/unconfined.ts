/** Runs a server that the user approved with `--unsandboxed`. Only its environment is restricted. */

import { once } from "node:events";
import spawn from "cross-spawn";
import { GateError, messageOf } from "../base/errors.js";
import { type Child, manage, signalGroup } from "./child.js";
import type { Plan } from "./plan.js";

export async function spawnUnconfined({ argv, env, cwd }: Pick<Plan, "argv" | "env" | "cwd">): Promise<Child> {
  const grouped = process.platform !== "win32";
  // On Windows, npx is a batch file, which needs cmd.exe and its rules for quoting.
  const child = spawn(argv[0] as string, argv.slice(1), { cwd, env, detached: grouped, windowsHide: true });
  try {
    await once(child, "spawn");
  } catch (error) {
    throw new GateError(
      "spawn_failed",
      `The server could not be started: ${messageOf(error)}`,
      'Check "command" and "cwd".',
    );
  }
  child.once("exit", () => signalGroup(child.pid, "SIGKILL"));
  return manage(child, {
    signal: (name) => (grouped ? signalGroup(child.pid, name) : child.kill(name)),
    isBusy: () => true,
  });
}
