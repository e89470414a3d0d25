/** Turns an `npx`, `bunx` or `uvx` entry into the installed program that it stands for. */
import { basename, join } from "node:path";
import type { Approved } from "../consent/consent.js";
import type { Located } from "../consent/proposal.js";
import { GateError } from "../errors.js";
import type { Installation } from "../packages/install.js";
import { besideLauncher, runtimeFor } from "../packages/runtime.js";
import type { Installed } from "../packages/store.js";
import { realDisk } from "../sandbox/disk.js";
import type { Mount } from "../sandbox/plan.js";
import type { Executable } from "../sandbox/programs/executable.js";
import type { PackageRequest } from "../sandbox/programs/launchers.js";
import { SANDBOX_HOME, SANDBOX_PACKAGE } from "../sandbox/system.js";
import { ConnectionLog } from "./connection-log.js";
import type { Using } from "./route.js";

export interface Launch extends Executable {
  readonly args: readonly string[];
  readonly cwd?: string;
  readonly own?: readonly Mount[];
  readonly env?: Readonly<Record<string, string>>;
}

/** `path` is the launcher. */
export type Wanted = Located & { readonly request: PackageRequest; readonly approved: Approved };

type Installing = Using<"project" | "store" | "outlet" | "recorder">;

/** Servers that keep their data beside their own code, which is read-only here, unless they are told otherwise. */
const DATA_IN_HOME: ReadonlyMap<string, Record<string, string>> = new Map([
  ["@modelcontextprotocol/server-memory", { MEMORY_FILE_PATH: `${SANDBOX_HOME}/memory.jsonl` }],
]);

export function launchInstalled(parts: Installing, wanted: Wanted, signal: AbortSignal): Promise<Launch> {
  return installing(parts, wanted, signal, async (job) => {
    const { installed, fresh } = await parts.store.packages.ensure(job);
    if (fresh) announce(parts, installed);
    const { interpreter, binDirectory, explicit } = job.runtime;
    const directory = parts.store.packages.pathOf(installed);
    const bin = wanted.request.bin ?? installed.bin;
    if (!bin) {
      throw new GateError(
        "spawn_failed",
        `${installed.name} has no program of its own, or several.`,
        "Name one: npx -p <package> <program>",
      );
    }
    const path = join(SANDBOX_PACKAGE, binDirectory, basename(bin));
    const program = realDisk.kind(join(directory, binDirectory, basename(bin))) ? path : bin;
    return {
      path: explicit ? interpreter.path : program,
      args: [...(explicit ? [program] : []), ...wanted.request.args],
      mounts: interpreter.mounts,
      chain: [path, ...interpreter.chain],
      own: [{ kind: "read", path: SANDBOX_PACKAGE, source: directory }],
      env: DATA_IN_HOME.get(installed.name),
    };
  });
}

export function updateInstalled(parts: Installing, wanted: Wanted): Promise<Installed> {
  return installing(parts, wanted, new AbortController().signal, async (job) =>
    announce(parts, await parts.store.packages.update(job)),
  );
}

async function installing<T>(
  { project, outlet, recorder }: Installing,
  wanted: Wanted,
  signal: AbortSignal,
  work: (job: Installation) => Promise<T>,
): Promise<T> {
  const { request, path: launcher, search } = wanted;
  const log = new ConnectionLog(recorder);
  try {
    return await work({
      request,
      runtime: runtimeFor(request, launcher, search),
      search: besideLauncher(launcher, search),
      env: project.env,
      signal,
      onSecret: (value) => outlet.redactor.addFound(value),
      onProgress: (message) => outlet.notice(message),
      onConnection: (host, port, allowed) =>
        log.record({ host, port, decision: allowed ? "allow" : "deny", rule: "install", by: "policy" }),
    });
  } finally {
    log.flush();
  }
}

function announce({ outlet, recorder }: Installing, installed: Installed): Installed {
  recorder.before({ type: "install", package: installed.name, version: installed.resolved });
  outlet.notice(`Installed ${installed.name} ${installed.resolved}.`);
  return installed;
}
