/** Turns an `npx`, `bunx` or `uvx` entry into the installed program that it stands for. */
import { basename, join } from "node:path";
import { GateError } from "../errors.js";
import type { Installation } from "../packages/install.js";
import { besideLauncher, runtimeFor } from "../packages/runtime.js";
import type { Installed } from "../packages/store.js";
import { realDisk } from "../sandbox/disk.js";
import type { Mount } from "../sandbox/plan.js";
import type { Executable, Search } from "../sandbox/programs/executable.js";
import type { PackageRequest } from "../sandbox/programs/launchers.js";
import { SANDBOX_HOME, SANDBOX_PACKAGE } from "../sandbox/system.js";
import { ConnectionLog } from "./connection-log.js";
import { notify } from "./context.js";
import type { Starting } from "./route.js";

export interface Launch extends Executable {
  readonly args: readonly string[];
  readonly own?: readonly Mount[];
  readonly env?: Readonly<Record<string, string>>;
}

export interface Wanted {
  readonly request: PackageRequest;
  readonly launcher: string;
  readonly search: Search;
}

/** Servers that keep their data beside their own code, which is read-only here, unless they are told otherwise. */
const DATA_IN_HOME: ReadonlyMap<string, Record<string, string>> = new Map([
  ["@modelcontextprotocol/server-memory", { MEMORY_FILE_PATH: `${SANDBOX_HOME}/memory.jsonl` }],
]);

export function launchInstalled(server: Starting, wanted: Wanted, signal: AbortSignal): Promise<Launch> {
  return installing(server, wanted, signal, async (job) => {
    const { installed, fresh } = await server.packages.ensure(job);
    if (fresh) announce(server, installed);
    const { interpreter, binDirectory, explicit } = job.runtime;
    const directory = server.packages.pathOf(installed);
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

export function updateInstalled(server: Starting, wanted: Wanted): Promise<Installed> {
  return installing(server, wanted, new AbortController().signal, async (job) =>
    announce(server, await server.packages.update(job)),
  );
}

async function installing<T>(
  { context, config }: Starting,
  wanted: Wanted,
  signal: AbortSignal,
  work: (job: Installation) => Promise<T>,
): Promise<T> {
  const { request, launcher, search } = wanted;
  const log = new ConnectionLog(context, config.id);
  try {
    return await work({
      request,
      runtime: runtimeFor(request, launcher, search),
      search: besideLauncher(launcher, search),
      env: context.env,
      signal,
      onSecret: (value) => context.redactor.add(value),
      onProgress: (message) => notify(context, config.id, message),
      onConnection: (host, port, allowed) =>
        log.record({ host, port, decision: allowed ? "allow" : "deny", rule: "install", by: "policy" }),
    });
  } finally {
    log.flush();
  }
}

function announce({ context, config }: Starting, installed: Installed): Installed {
  context.audit.append({ type: "install", server: config.id, package: installed.name, version: installed.resolved });
  notify(context, config.id, `Installed ${installed.name} ${installed.resolved}.`);
  return installed;
}
