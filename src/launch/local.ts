import { messageLimit } from "../client/bounds.js";
import { StdioLink } from "../client/stdio.js";
import type { StdioEntry } from "../config/entry.js";
import type { Approved } from "../consent/consent.js";
import { type Located, locate } from "../consent/proposal.js";
import { GateError } from "../errors.js";
import { Broker } from "../net/sandbox/broker.js";
import type { Child } from "../sandbox/child.js";
import { realDisk } from "../sandbox/disk.js";
import { unconfinedEnvironment } from "../sandbox/environment.js";
import { spawnConfined } from "../sandbox/spawn.js";
import { spawnUnconfined } from "../sandbox/unconfined.js";
import { Advisor } from "./advice/advisor.js";
import { Attendant } from "./attendant.js";
import { planImage } from "./image.js";
import { launchInstalled } from "./installed.js";
import { Egress } from "./network/egress.js";
import { OwnLogin, withOpener } from "./network/own-login.js";
import { recordsFor } from "./network/records.js";
import { type Planned, planFor } from "./planning.js";
import type { Parts, Route, Using } from "./route.js";
import type { Resolved } from "./variables.js";

export async function localRoute(
  parts: Omit<Parts, "variables">,
  approved: Approved,
  resolved: Resolved<StdioEntry>,
  signal: AbortSignal,
): Promise<Route> {
  const { project, outlet } = parts;
  const { entry } = resolved;
  const { permissions } = approved;
  const program = approved.image ? undefined : await approvedProgram(parts, approved, entry);
  const link = (child: Child): StdioLink => {
    parts.output.follow(child.stderr);
    return new StdioLink(child, messageLimit(entry.maxOutputBytes), outlet.redactor);
  };
  if (program && !approved.sandboxed) {
    const { search } = program;
    const env = { ...unconfinedEnvironment(project.env), PATH: search.searchPath, ...entry.env };
    return {
      approved,
      open: async () =>
        link(await spawnUnconfined({ argv: [program.path, ...program.args], env, cwd: program.cwd ?? search.cwd })),
    };
  }

  const standing =
    Object.keys(permissions.secrets).length + approved.requests.length > 0
      ? await (await import("./network/standing-in.js")).standInForSecrets(resolved, approved, parts)
      : undefined;
  const planProgram = async (program: Located): Promise<Planned> => {
    const { request, search } = program;
    const launch = request ? await launchInstalled(parts, { ...program, request, approved }, signal) : program;
    return planFor(parts, approved, { entry, launch, cwd: launch.cwd ?? search.cwd, standing });
  };
  const planned = await (program ? planProgram(program) : planImage(parts, approved, { entry, standing }, signal));
  const plan = withOpener(planned.plan, approved);
  const advisor = new Advisor(parts, approved, plan);
  let egress: Egress | undefined;
  let backend: string | undefined;
  let answered: Route["answered"];
  return {
    approved,
    async open() {
      const attendant = new Attendant(parts, approved, planned);
      const gate = new Egress(parts, approved);
      const doorman = new OwnLogin(parts, approved);
      const broker = new Broker(gate, standing?.interceptor, { doorman, lookUp: recordsFor(parts, approved, gate) });
      const child = await spawnConfined(plan, broker, project).catch((error) => {
        attendant.end();
        throw error;
      });
      egress = gate;
      backend = child.backend;
      answered = (texts) => attendant.answered(texts, child.root);
      doorman.follow(child.stderr);
      void child.exited.then(() => {
        gate.close();
        attendant.end();
      });
      return link(child);
    },
    answered: (texts) => answered?.(texts),
    backend: () => backend,
    advise: (text, since, call) => advisor.advise(text, egress?.blocked ?? [], since, call),
  };
}

async function approvedProgram(
  { config, project, store }: Using<"config" | "project" | "store">,
  approved: Approved,
  entry: StdioEntry,
): Promise<Located> {
  const program = locate(entry, approved, config, project);
  const { search } = program;
  if (realDisk.kind(search.cwd) !== "directory") {
    throw new GateError(
      "spawn_failed",
      `The working directory ${search.cwd} does not exist.`,
      'Create it, or change "cwd".',
    );
  }
  await store.consent.holdTo(approved, program);
  return program;
}
