/** From a plan to a running sandbox, with those who look after its files and its network. */
import { isDeepStrictEqual } from "node:util";
import { Advisor } from "../../advice/advisor.js";
import { abortedError } from "../../client/deadline.js";
import { Broker } from "../../net/sandbox/broker.js";
import type { Depth } from "../../sandbox/project/tree.js";
import { type Confined, spawnConfined } from "../../sandbox/spawn.js";
import type { Approved } from "../approval/approvals.js";
import { OwnLogin, withOpener } from "../network/login-pages.js";
import { Egress } from "../network/network-gate.js";
import { recordsFor } from "../network/records.js";
import type { StandingIn } from "../network/stand-ins.js";
import type { Parts } from "./connector.js";
import { FileMonitor } from "./file-monitor.js";
import type { Planned } from "./plan.js";

export interface Running {
  readonly child: Confined;
  readonly fileMonitor: FileMonitor;
  readonly egress: Egress;
  readonly advisor: Advisor;
}

/**
 * The search of a large project takes as long as a sandbox's set-up, so the two run side by side: the plan rests on a
 * glance, and the server starts only if the search finds the same. If not, the sandbox is set up again.
 */
export async function runConfined(
  parts: Omit<Parts, "variables">,
  approved: Approved,
  plan: (depth: Depth) => Planned | Promise<Planned>,
  standing: StandingIn | undefined,
): Promise<Running> {
  const glanced = await plan("glance");
  const { examined } = glanced;
  const outdated = abortedError();
  try {
    return await run(parts, approved, glanced, standing, () => {
      if (examined && !isDeepStrictEqual(examined.examiner.look("search"), examined.findings)) throw outdated;
    });
  } catch (error) {
    if (error !== outdated) throw error;
    return run(parts, approved, await plan("search"), standing);
  }
}

async function run(
  parts: Omit<Parts, "variables">,
  approved: Approved,
  planned: Planned,
  standing: StandingIn | undefined,
  confirm?: () => void,
): Promise<Running> {
  const plan = withOpener(planned.plan, approved);
  const egress = new Egress(parts, approved);
  const inboundGate = new OwnLogin(parts, approved);
  const broker = new Broker(egress, standing?.interceptor, {
    inboundGate,
    lookUp: recordsFor(parts, approved, egress),
  });
  const fileMonitor = new FileMonitor(parts, approved, planned);
  const child = await spawnConfined(plan, broker, parts.project, () => {
    confirm?.();
    fileMonitor.begin();
  }).catch((error) => {
    fileMonitor.end();
    throw error;
  });
  inboundGate.follow(child.stderr);
  void child.exited.then(() => {
    egress.close();
    fileMonitor.end();
  });
  return { child, fileMonitor, egress, advisor: new Advisor(parts, approved, plan) };
}
