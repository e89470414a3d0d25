import { realDisk } from "../../base/disk.js";
import { GateError } from "../../base/errors.js";
import { messageLimit } from "../../client/bounds.js";
import { StdioLink } from "../../client/stdio.js";
import { launchInstalled } from "../../install/launch.js";
import type { StdioEntry } from "../../policy/config/entry.js";
import type { Child } from "../../sandbox/child.js";
import { unconfinedEnvironment } from "../../sandbox/environment.js";
import type { Depth } from "../../sandbox/project/tree.js";
import { spawnUnconfined } from "../../sandbox/unconfined.js";
import type { Approved } from "../approval/approvals.js";
import { type Located, locate } from "../approval/proposal.js";
import { type Running, runConfined } from "./confined.js";
import type { Parts, Route, Using } from "./connector.js";
import { planImage } from "./image.js";
import { type Planned, planFor } from "./plan.js";
import type { Resolved } from "./variables.js";

export async function localRoute(
  parts: Omit<Parts, "variables">,
  approved: Approved,
  resolved: Resolved<StdioEntry>,
  signal: AbortSignal,
): Promise<Route> {
  const { project, sanitizer } = parts;
  const { entry } = resolved;
  const { permissions } = approved;
  const program = approved.image ? undefined : await approvedProgram(parts, approved, entry);
  const link = (child: Child): StdioLink => {
    parts.output.follow(child.stderr);
    return new StdioLink(child, messageLimit(entry.maxOutputBytes), sanitizer.redactor);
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
      ? await (await import("../network/stand-ins.js")).standInForSecrets(resolved, approved, parts)
      : undefined;
  const launch = program?.request
    ? await launchInstalled(parts, { ...program, request: program.request, approved }, signal)
    : program;
  const plan = (depth: Depth): Planned | Promise<Planned> =>
    program && launch
      ? planFor(parts, approved, { entry, launch, cwd: launch.cwd ?? program.search.cwd, standing }, depth)
      : planImage(parts, approved, { entry, standing }, signal);
  let running: Running | undefined;
  return {
    approved,
    async open() {
      running = await runConfined(parts, approved, plan, standing);
      return link(running.child);
    },
    answered: (texts) => running?.fileMonitor.answered(texts, running.child.root),
    backend: () => running?.child.backend,
    advise: (text, since, call) => running?.advisor.advise(text, running.egress.blocked, since, call),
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
