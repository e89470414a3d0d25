/** A command of the user's that stands in for the OS keychain, where there is none. */

import { GateError } from "../base/errors.js";
import { MASK } from "../redact/secret.js";
import { type CredentialStore, inBase64 } from "./keychain.js";

export interface CredentialHelper {
  readonly command: readonly string[];
  readonly cwd: string;
  readonly env: NodeJS.ProcessEnv;
}

/** It may be waiting for a passphrase or a touch. */
const HELPER_SECONDS = 60;

export function helperStore(helper: CredentialHelper): CredentialStore {
  const get = async (key: string): Promise<string | undefined> => (await run(helper, "get", key)).trim() || undefined;
  return inBase64({
    get,
    async set(key, value) {
      await run(helper, "set", key, value);
      // `protect` goes on to delete the only other copy.
      if ((await get(key)) !== value) throw failed("it did not give back what it was given to keep");
    },
    delete: async (key) => void (await run(helper, "delete", key)),
  });
}

async function run(
  { command, cwd, env }: CredentialHelper,
  action: string,
  key: string,
  value?: string,
): Promise<string> {
  const { execFile } = await import("node:child_process");
  const [program = "", ...args] = command;
  const options = { cwd, env, timeout: HELPER_SECONDS * 1000, killSignal: "SIGKILL" } as const;
  return new Promise((resolve, reject) => {
    const child = execFile(program, [...args, action, key], options, (failure, stdout, stderr) => {
      const hasExited = typeof failure?.code === "number";
      // Many commands exit with 1 when there is no such item. One that is locked says so.
      if (!failure || (action === "get" && hasExited && stdout + stderr === "")) return resolve(stdout);
      if (failure.killed) return reject(failed(`it did not answer within ${HELPER_SECONDS} seconds`));
      const said = (value ? stderr.replaceAll(value, MASK) : stderr).trim();
      reject(
        failed(
          hasExited
            ? `"${action}" exited with ${failure.code}. ${said}`
            : `it could not be run (${failure.code ?? failure.signal})`,
        ),
      );
    });
    child.stdin?.on("error", () => {}).end(value);
  });
}

function failed(why: string): GateError {
  const hint = 'Unlock its store, or check "credentialHelper" in your own mcp.json.';
  return new GateError("keychain_unavailable", `Your credential helper failed: ${why}`, hint);
}
