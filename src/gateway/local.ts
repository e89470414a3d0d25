import { messageLimit } from "../client/bounds.js";
import { StdioLink } from "../client/stdio.js";
import type { StdioEntry } from "../config/entry.js";
import { GateError } from "../errors.js";
import { Broker } from "../net/broker.js";
import { SERVICE_PORTS, WEB_PORTS } from "../policy/network.js";
import { isWithin } from "../policy/paths.js";
import type { Child } from "../sandbox/child.js";
import { realDisk } from "../sandbox/disk.js";
import { unconfinedEnvironment } from "../sandbox/environment.js";
import { locateProgram } from "../sandbox/programs/program.js";
import { spawnConfined } from "../sandbox/spawn.js";
import { spawnUnconfined } from "../sandbox/unconfined.js";
import { watchProtectedPaths } from "../sandbox/watch.js";
import { wiringFor } from "../sandbox/wiring.js";
import { adviceFor } from "./advice.js";
import { searchFor } from "./assessment.js";
import { notify, recordAfterwards } from "./context.js";
import { Egress } from "./egress.js";
import { launchInstalled } from "./installed.js";
import { planFor } from "./planning.js";
import type { Approved, Route, Starting } from "./route.js";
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
