/** Turns a launcher's entry, such as `npx -y name`, into the installed program that it stands for. */
import { basename, delimiter, join } from "node:path";
import { realDisk } from "../base/disk.js";
import { GateError } from "../base/errors.js";
import type { Approved } from "../gate/approval/approvals.js";
import type { Located } from "../gate/approval/proposal.js";
import { InstallHosts } from "../gate/network/install-network.js";
import type { Project } from "../gate/project.js";
import type { Using } from "../gate/start/connector.js";
import type { Mount } from "../sandbox/plan.js";
import { SANDBOX_DIRECTORY, SANDBOX_HOME, SANDBOX_PACKAGE } from "../sandbox/system.js";
import { keptInProject } from "../setup/config/own-files.js";
import type { Installation } from "./packages/install.js";
import { type Lock, lockFileOf, readLock } from "./packages/lockfile.js";
import { besideLauncher, runtimeFor } from "./packages/runtime.js";
import { type Installed, keyOf } from "./packages/store.js";
import type { Executable } from "./programs/executable.js";
import type { PackageRequest } from "./programs/launchers.js";
import type { PythonProject } from "./programs/uv-run.js";

export interface Launch extends Executable {
  readonly args: readonly string[];
  readonly cwd?: string | undefined;
  readonly own?: readonly Mount[];
  readonly env?: Readonly<Record<string, string>>;
}

/** `path` is the launcher. */
export type Wanted = Located & { readonly request: PackageRequest; readonly approved: Approved };

type Installing = Using<"project" | "store" | "sanitizer" | "recorder" | "audience">;

interface OwnData {
  /** Names the file. */
  readonly variable: string;
  /** Where in the package it otherwise lies, under today's name or an earlier one. */
  readonly folder: string;
  readonly files: readonly [string, ...string[]];
}

/** Servers that keep their data beside their own code, which is read-only here, unless they are told otherwise. */
export const DATA_IN_HOME: ReadonlyMap<string, OwnData> = new Map([
  [
    "@modelcontextprotocol/server-memory",
    { variable: "MEMORY_FILE_PATH", folder: "dist", files: ["memory.jsonl", "memory.json"] },
  ],
]);

export function launchInstalled(parts: Installing, wanted: Wanted, signal: AbortSignal): Promise<Launch> {
  return installing(parts, wanted, signal, async (job) => {
    const { installed, fresh } = await parts.store.packages.ensure(job);
    if (fresh) announce(parts, job, installed);
    else if (installed.shared?.scriptsFailed) tellOfRefusals(parts, job, installed);
    const { interpreter, binDirectory, explicit } = job.runtime;
    const { args, project, nodeOptions } = wanted.request;
    const directory = parts.store.packages.pathOf(installed);
    const bin = wanted.request.bin ?? installed.bin;
    if (!bin) {
      throw new GateError(
        "spawn_failed",
        `${installed.name} has no program of its own, or several.`,
        "Name one: npx -p <package> <program>",
      );
    }
    const path = join(directory, binDirectory, basename(bin));
    const program = realDisk.kind(path) ? path : bin;
    const data = DATA_IN_HOME.get(installed.name);
    const imports = project && importable(project);
    return {
      path: explicit ? interpreter.path : program,
      args: [...(explicit ? [program] : []), ...args],
      mounts: [...interpreter.mounts, ...(project?.mounts ?? [])],
      chain: [path, ...interpreter.chain, ...(project?.spelled ?? [])],
      cwd: project?.cwd,
      own: [
        { kind: "read", path: directory, source: directory },
        // 0.1.0 installed under this name, and the programs of its Python environments still use it.
        { kind: "link", path: SANDBOX_PACKAGE, target: directory },
        ...(imports?.own ?? []),
      ],
      env: {
        ...(data && { [data.variable]: `${SANDBOX_HOME}/${data.files[0]}` }),
        ...imports?.env,
        ...(nodeOptions && { NODE_OPTIONS: nodeOptions }),
      },
    };
  });
}

export function updateInstalled(parts: Installing, wanted: Wanted): Promise<Installed> {
  return installing(parts, wanted, new AbortController().signal, async (job) =>
    announce(parts, job, await parts.store.packages.update(job)),
  );
}

export function newestPackage(parts: Installing, wanted: Wanted): Promise<{ name: string; version: string }> {
  return installing(parts, wanted, new AbortController().signal, (job) =>
    parts.store.packages.newest({ ...job, onProgress: () => {} }),
  );
}

/** What a start would run, as a copy whose tree is known. */
export function ensureShared(parts: Installing, wanted: Wanted): Promise<Installed> {
  return installing(parts, wanted, new AbortController().signal, async (job) => {
    const { installed, fresh } = await parts.store.packages.ensure(job, true);
    return fresh ? announce(parts, job, installed) : installed;
  });
}

export function lockOf(project: Project): Lock | undefined {
  const file = lockFileOf(project.configFile);
  return realDisk.kind(file) && readLock(keptInProject(project, file, "used"));
}

async function installing<T>(
  parts: Installing,
  { request, path: launcher, search, approved }: Wanted,
  signal: AbortSignal,
  work: (job: Installation) => Promise<T>,
): Promise<T> {
  const { project, sanitizer } = parts;
  const locked = lockOf(project)?.get(approved.entry.id)?.package;
  const fits = locked?.request === keyOf(request);
  if (locked && !fits)
    sanitizer.notice("The lock is for other packages, and is not used. To renew it, run soba-gate lock");
  const others = new InstallHosts(parts, approved);
  try {
    return await work({
      request,
      runtime: runtimeFor(request, launcher, search),
      search: besideLauncher(launcher, search),
      env: project.env,
      signal,
      others,
      locked: fits ? locked.tree : undefined,
      onSecret: (value) => sanitizer.redactor.addFound(value),
      onProgress: (message) => sanitizer.notice(message),
    });
  } finally {
    others.close();
  }
}

function announce(parts: Installing, job: Installation, installed: Installed): Installed {
  parts.recorder.before({ type: "install", package: installed.name, version: installed.resolved });
  parts.sanitizer.notice(`Installed ${installed.name} ${installed.resolved}.`);
  tellOfRefusals(parts, job, installed);
  return installed;
}

function tellOfRefusals({ sanitizer }: Installing, { others }: Installation, { shared }: Installed): void {
  const advice = others.advise(shared?.tried ?? []);
  if (advice) sanitizer.notice(advice);
}

/** As if the project were installed in editable form: its modules are found, and so is its own version. */
function importable({ name, version = "0", importPath }: PythonProject): Pick<Launch, "own" | "env"> {
  if (importPath.length === 0) return {};
  const site = `${SANDBOX_DIRECTORY}/project`;
  const path = `${site}/${name.replace(/[-.]+/g, "_")}-0.dist-info/METADATA`;
  return {
    own: [{ kind: "text", path, content: `Metadata-Version: 2.1\nName: ${name}\nVersion: ${version}\n` }],
    env: { PYTHONPATH: [...importPath, site].join(delimiter) },
  };
}
