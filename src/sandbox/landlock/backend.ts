/** The Landlock back end, which needs no namespace and no package. The helper confines itself. */
import { GateError } from "../../base/errors.js";
import type { Backend, SandboxRequest, Setup } from "../backend.js";
import { helperFor } from "../linux/helper.js";
import { seccompFilter } from "../linux/seccomp.js";
import { besideOthers, kernelIsAtLeast } from "../machine.js";
import { landlockFilter } from "./filter.js";
import { layOut } from "./layout.js";
import { Network } from "./network.js";
import { landlockVersion, rulesetFor } from "./ruleset.js";

export const landlock: Backend = { name: "landlock", obstacle, prepare };

function obstacle(): GateError | undefined {
  if (kernelIsAtLeast(5, 14) && landlockVersion() > 0) return undefined;
  const hint = 'It takes Linux 5.14 or later, with "landlock" in /sys/kernel/security/lsm, and Docker 23 or later.';
  return new GateError("sandbox_unavailable", "Landlock is not available here.", hint);
}

function prepare({ plan: planned, machine, broker, monitoring, directory }: SandboxRequest): Setup {
  if (planned.bootstrapRoot)
    throw new GateError("sandbox_unavailable", "An image needs bubblewrap.", "Run soba-gate doctor");
  const { plan, layout, ownFolders } = layOut(planned, directory);
  const filters = [
    seccompFilter(machine.architecture, plan.unixSockets),
    landlockFilter(machine.architecture, monitoring?.watchesReads ? "looks" : "opens"),
  ] as const;
  const { argv, env, files } = helperFor(plan, besideOthers(machine), { filters, confinesItself: true });
  return {
    argv,
    env,
    files: [...files, { fd: rulesetFor(layout.regions) }],
    moreFiles: [],
    layout,
    takeOver: (_sockets, _helper, supervisor) => ({ sockets: new Network(supervisor, broker), root: "/", ownFolders }),
  };
}
