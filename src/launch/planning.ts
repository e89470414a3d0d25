/** Gathers all that goes into one server's sandbox. */
import { mkdirSync } from "node:fs";
import { resolve } from "node:path";
import type { StdioEntry } from "../config/entry.js";
import { expandHome } from "../config/placeholders.js";
import { mapValues } from "../config/values.js";
import type { Approved } from "../consent/consent.js";
import { GateError, messageOf } from "../errors.js";
import { realDisk, strictDisk } from "../sandbox/disk.js";
import { confinedEnvironment, trustedCertificates } from "../sandbox/environment.js";
import { currentUser } from "../sandbox/machine.js";
import { ownCode, ownRuntime } from "../sandbox/own-code.js";
import { type Mount, type Plan, planSandbox } from "../sandbox/plan.js";
import { SANDBOX_HOME } from "../sandbox/system.js";
import { privateDirectory } from "../state/directory.js";
import type { Launch } from "./installed.js";
import type { Using } from "./route.js";
import type { StandingIn } from "./standing-in.js";

interface Prepared {
  readonly entry: StdioEntry;
  readonly launch: Launch;
  readonly cwd: string;
  readonly standing: StandingIn | undefined;
}

export function planFor(
  { project, store, exposedNeighbours }: Using<"project" | "store" | "exposedNeighbours">,
  approved: Approved,
  { entry, launch, cwd, standing }: Prepared,
): Plan {
  const { places, env, configFile } = project;
  const { permissions, command } = approved;
  // It must exist to be hidden.
  privateDirectory(places.stateRoot);
  for (const path of permissions.write) createIfMissing(path);
  const disguise = standing?.disguise ?? ((text: string): string => text);
  const certificates = trustedCertificates(
    permissions.trustMode === "safe" ? {} : env,
    standing?.interceptor.certificate,
  );
  const home: Mount[] = permissions.keepsHome
    ? [{ kind: "write", path: SANDBOX_HOME, source: store.homes.create(command) }]
    : [];
  const granted = [...(entry.permissions.read ?? []), ...(entry.permissions.write ?? [])];
  const runtime = ownRuntime(places);
  return planSandbox(
    {
      permissions,
      places,
      toolchain: [...launch.mounts, ...runtime],
      aliases: [
        ...launch.chain,
        process.execPath,
        ...granted.map((path) => resolve(places.projectRoot, expandHome(path, places.home))),
      ],
      hide: [configFile, project.settings],
      guard: [...ownCode(), ...runtime, ...exposedNeighbours(approved).flatMap(({ code }) => code)],
      own: [...home, ...certificates.mounts, ...(launch.own ?? [])],
      argv: [launch.path, ...launch.args.map(disguise)],
      env: {
        ...confinedEnvironment(env, launch.chain),
        ...certificates.env,
        ...launch.env,
        ...mapValues(entry.env, disguise),
      },
      cwd,
      user: currentUser(),
    },
    realDisk,
    strictDisk,
  );
}

function createIfMissing(path: string): void {
  try {
    if (!realDisk.kind(path)) mkdirSync(path, { recursive: true });
  } catch (error) {
    throw new GateError(
      "config_invalid",
      `A "write" path cannot be created: ${messageOf(error)}`,
      "Create it, or remove the grant.",
    );
  }
}
