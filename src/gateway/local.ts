/** The route to a stdio server: find or install its program, plan its sandbox, and wire that to the gateway. */
import { mkdirSync } from "node:fs";
import { resolve } from "node:path";
import { messageLimit } from "../client/bounds.js";
import { StdioLink } from "../client/stdio.js";
import type { StdioEntry } from "../config/entry.js";
import { expandHome } from "../config/placeholders.js";
import { GateError, messageOf } from "../errors.js";
import { Broker } from "../net/broker.js";
import { SERVICE_PORTS, WEB_PORTS } from "../policy/network.js";
import { isWithin } from "../policy/paths.js";
import type { Child } from "../sandbox/child.js";
import { realDisk, realPath } from "../sandbox/disk.js";
import { confinedEnvironment, trustedCertificates, unconfinedEnvironment } from "../sandbox/environment.js";
import { currentUser } from "../sandbox/machine.js";
import { ownCode, ownRuntime } from "../sandbox/own-code.js";
import { type Mount, type Plan, planSandbox } from "../sandbox/plan.js";
import { locateProgram } from "../sandbox/program.js";
import { spawnConfined } from "../sandbox/spawn.js";
import { SANDBOX_HOME } from "../sandbox/system.js";
import { spawnUnconfined } from "../sandbox/unconfined.js";
import { watchProtectedPaths } from "../sandbox/watch.js";
import { wiringFor } from "../sandbox/wiring.js";
import { privateDirectory } from "../state/directory.js";
import { adviceFor } from "./advice.js";
import { searchFor } from "./assessment.js";
import { notify, recordAfterwards } from "./context.js";
import { Egress } from "./egress.js";
import { type Launch, launchInstalled } from "./installed.js";
import type { Approved, Route, Starting } from "./route.js";
import type { StandingIn } from "./standing-in.js";
import type { Resolved } from "./variables.js";

export async function localRoute(
  server: Starting,
  approved: Approved,
  resolved: Resolved<StdioEntry>,
  signal: AbortSignal,
): Promise<Route> {
  const { context, config } = server;
  const { entry } = resolved;
  const { permissions, terms } = approved;
  const search = searchFor(entry, config, context);
  if (realDisk.kind(search.cwd) !== "directory") {
    throw new GateError(
      "spawn_failed",
      `The working directory ${search.cwd} does not exist.`,
      'Create it, or change "cwd".',
    );
  }
  const program = locateProgram(entry.command, entry.args, search);
  if (terms.origin !== "unknown" && program.origin !== terms.origin) {
    throw new GateError(
      "not_approved",
      `The program of "${entry.id}" now comes from somewhere else.`,
      `Run soba-gate approve ${entry.id}`,
    );
  }
  const link = (child: Child): StdioLink => new StdioLink(child, messageLimit(entry.maxOutputBytes), context.redactor);
  if (!approved.sandboxed) {
    const env = { ...unconfinedEnvironment(context.env), ...entry.env };
    return {
      open: async () => link(await spawnUnconfined({ argv: [program.path, ...program.args], env, cwd: search.cwd })),
    };
  }

  const { request } = program;
  const launch = request ? await launchInstalled(server, { request, launcher: program.path, search }, signal) : program;
  const standing =
    Object.keys(permissions.secrets).length > 0
      ? await (await import("./standing-in.js")).standInForSecrets(resolved, permissions, context)
      : undefined;
  const plan = planFor(server, approved, { entry, launch, cwd: search.cwd, standing });
  const { granted, otherPublicHosts } = permissions.network;
  const wiring = wiringFor(granted, otherPublicHosts === "deny" ? WEB_PORTS : [...WEB_PORTS, ...SERVICE_PORTS]);
  let egress: Egress | undefined;
  return {
    async open() {
      const endWatch = watchProject(server, approved);
      const child = await spawnConfined(plan, wiring).catch((error) => {
        endWatch();
        throw error;
      });
      const gate = new Egress(server, approved);
      const broker = new Broker(child.listeners, gate, standing?.interceptor);
      egress = gate;
      void child.exited.then(() => {
        gate.close();
        broker.close();
        endWatch();
      });
      return link(child);
    },
    advise: (failure, since) =>
      adviceFor(failure, { entry, plan, places: context.places, blocked: egress?.blockedSince(since) ?? [] }),
  };
}

interface Prepared {
  readonly entry: StdioEntry;
  readonly launch: Launch;
  readonly cwd: string;
  readonly standing: StandingIn | undefined;
}

function planFor(
  { context, records }: Starting,
  { permissions, command }: Approved,
  { entry, launch, cwd, standing }: Prepared,
): Plan {
  const { places, env, configFile } = context;
  // It must exist to be hidden.
  privateDirectory(places.stateRoot);
  for (const path of permissions.write) createIfMissing(path);
  const disguise = standing?.disguise ?? ((text: string): string => text);
  const certificates = trustedCertificates(
    permissions.trustMode === "safe" ? {} : env,
    standing?.interceptor.certificate,
  );
  const home: Mount[] = permissions.keepsHome
    ? [{ kind: "write", path: SANDBOX_HOME, source: records.privateHome(command) }]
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
      hide: [realPath(configFile)],
      guard: [...ownCode(), ...runtime],
      own: [...home, ...certificates.mounts, ...(launch.own ?? [])],
      argv: [launch.path, ...launch.args.map(disguise)],
      env: {
        ...confinedEnvironment(env, launch.chain),
        ...certificates.env,
        ...launch.env,
        ...Object.fromEntries(Object.entries(entry.env).map(([name, value]) => [name, disguise(value)])),
      },
      cwd,
      user: currentUser(),
    },
    realDisk,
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

function watchProject({ context }: Starting, { entry, permissions }: Approved): () => void {
  const { projectRoot } = context.places;
  const covers = (paths: readonly string[]): boolean => paths.some((path) => isWithin(path, projectRoot));
  if (!covers(permissions.read)) return () => {};
  return watchProtectedPaths(projectRoot, covers(permissions.write), (path) => {
    recordAfterwards(context, { type: "protected_path", server: entry.id, path: context.redactor.text(path) });
    const advice = "It is not protected from this server until a restart. If you did not write it, look at it now.";
    notify(context, entry.id, `${path} was created or replaced. ${advice}`);
  });
}
