/**
 * The Landlock back end, which needs no namespace and no package. The helper confines itself, and its parent is the
 * syscall supervisor. A shell starts the two side by side, since each takes as long as all the rest of a start.
 */
import { closeSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { GateError } from "../../base/errors.js";
import { privateDirectory } from "../../base/state-directory.js";
import type { Backend, SandboxRequest, Setup } from "../backend.js";
import { signalGroup } from "../child.js";
import { Descriptor, READABLE } from "../linux/descriptor.js";
import { helperFor } from "../linux/helper.js";
import {
  AF_UNIX,
  call,
  ints,
  MSG_DONTWAIT,
  MSG_NOSIGNAL,
  O_CLOEXEC,
  SOCK_SEQPACKET,
  SOL_SOCKET,
  words,
} from "../linux/libc.js";
import { seccompFilter } from "../linux/seccomp.js";
import { besideOthers, kernelIsAtLeast } from "../machine.js";
import { ownRoot } from "../own-code.js";
import { landlockFilter } from "./filter.js";
import { layOut } from "./layout.js";
import { Network } from "./network.js";
import { landlockVersion, rulesetFor } from "./ruleset.js";

/** Descriptors 3 to 6 are the helper's, 7 and 8 the supervisor's, and 5 is koffi for both. */
const SIDE_BY_SIDE = `exec 9<&0
"$@" <&9 7<&- 8<&- 9<&- &
exec "$1" "$0" $! </dev/null >/dev/null 3<&- 4<&- 6<&- 9<&-`;
const SCM_RIGHTS = 1;

export const landlock: Backend = { name: "landlock", obstacle, prepare };

function obstacle(): GateError | undefined {
  if (kernelIsAtLeast(5, 14) && landlockVersion() > 0) return undefined;
  const hint = 'It takes Linux 5.14 or later, with "landlock" in /sys/kernel/security/lsm, and Docker 23 or later.';
  return new GateError("sandbox_unavailable", "Landlock is not available here.", hint);
}

function prepare({ plan: planned, machine, broker, stateRoot }: SandboxRequest): Setup {
  if (planned.bootstrapRoot)
    throw new GateError("sandbox_unavailable", "An image needs bubblewrap.", "Run soba-gate doctor");
  // Below the state, which no other sandbox can see.
  const directory = mkdtempSync(`${privateDirectory(stateRoot, "run")}/`);
  try {
    const { plan, layout } = layOut(planned, directory);
    const ruleset = rulesetFor(layout.regions);
    const pair = ints(0, 0);
    call("socketpair", AF_UNIX, SOCK_SEQPACKET | O_CLOEXEC, 0, pair);
    const line = new Descriptor(pair.readInt32LE(0));
    const filters = [
      seccompFilter(machine.architecture, plan.unixSockets),
      landlockFilter(machine.architecture),
    ] as const;
    const helper = helperFor(plan, besideOthers(machine), { filters, confinesItself: true });
    let network: Network | undefined;
    let server: number | undefined;
    return {
      argv: ["/bin/sh", "-c", SIDE_BY_SIDE, join(ownRoot(), "dist", "syscall-supervisor.cjs"), ...helper.argv],
      env: helper.env,
      files: [...helper.files, { fd: ruleset }, { fd: pair.readInt32LE(4) }, { data: JSON.stringify(layout) }],
      async takeOver([listener = -1], helperPid, supervisor) {
        server = helperPid;
        await introduce(line, listener).catch((error) => {
          closeSync(listener);
          throw error;
        });
        network = new Network(listener, line, supervisor, broker);
        return {};
      },
      // The supervisor ends everything when the line closes, as it does when the gateway dies.
      kill: () => line.close(),
      close(exit) {
        // Somebody killed the supervisor itself.
        if (exit?.signal) signalGroup(server, "SIGKILL");
        line.close();
        network?.close();
      },
    };
  } catch (error) {
    rmSync(directory, { recursive: true, force: true });
    throw error;
  }
}

/** Hands the supervisor the filter's listener, and waits until it is ready. */
async function introduce(line: Descriptor, listener: number): Promise<void> {
  const byte = Buffer.alloc(1);
  const rights = ints(20, 0, SOL_SOCKET, SCM_RIGHTS, listener);
  const vector = words(byte, 1);
  call("sendmsg", line.fd, words(0, 0, vector, 1, rights, rights.length, 0), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (!(await line.ready(READABLE)) || call("recv", line.fd, byte, 1, MSG_DONTWAIT) === 0)
    throw new Error("Its supervisor ended without a reason.");
}
