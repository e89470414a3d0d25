/** Compiles a plan for bubblewrap. Pure: descriptors are only numbered here, and `spawn.ts` opens them. */
import { GateError } from "../errors.js";
import type { Mount, Plan } from "./plan.js";
import { type Architecture, seccompFilter } from "./seccomp.js";
import { type Wiring, wiringCommand } from "./wiring.js";

export type Descriptor = { readonly data: string | Buffer } | { readonly path: string };

export interface Invocation {
  /** All that `ps` shows: no path, argument or variable of the entry is here. */
  readonly argv: readonly string[];
  /** These follow standard error, the helper's channel and the info pipe. */
  readonly descriptors: readonly Descriptor[];
}

export interface Host {
  readonly architecture: Architecture;
  /** The `prlimit` flags that this machine can enforce. */
  readonly limitFlags: readonly string[];
}

const CHANNEL_FD = 3;
export const INFO_FD = 4;
export const LOW_PORT_SETTING = "/proc/sys/net/ipv4/ip_unprivileged_port_start";

const ISOLATION = [
  ...["--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup"],
  // Without these two, root could remount the project writable.
  ...["--disable-userns", "--cap-drop", "ALL"],
  ...["--new-session", "--die-with-parent", "--clearenv", "--hostname", "sandbox"],
];

export function compile(plan: Plan, wiring: Wiring, host: Host): Invocation {
  const descriptors: Descriptor[] = [];
  const pass = (descriptor: Descriptor): string => String(INFO_FD + descriptors.push(descriptor));
  const words = [...Object.entries(plan.env).map(([name, value]) => `${name}=${value}`), ...plan.argv];
  const readOnly = plan.mounts.filter(({ kind }) => kind === "hidden-directory").map(({ path }) => path);
  const options = [
    ...ISOLATION,
    ...["--uid", String(plan.user.uid), "--gid", String(plan.user.gid), "--info-fd", String(INFO_FD)],
    ...["--proc", "/proc", "--dev", "/dev"],
    // The setting belongs to a network namespace: written without one of our own, it would be the machine's.
    ...(wiring.anyAddress ? [] : ["--unshare-net"]),
    ...(wiring.anyAddress || wiring.proxyPort ? [] : ["--file", pass({ data: "0" }), LOW_PORT_SETTING]),
    ...plan.mounts.flatMap((mount) => mountOptions(mount, plan, pass)),
    ...[...readOnly, "/proc", "/dev", "/"].flatMap((path) => ["--remount-ro", path]),
    ...["--chdir", plan.cwd, "--seccomp", pass({ data: seccompFilter(host.architecture, plan.unixSockets) })],
    ...words.flatMap((word, index) => ["--setenv", `WORD${index}`, word]),
  ];
  if (options.some((option) => option.includes("\0")) || plan.argv[0]?.includes("=")) {
    const cause = 'A path, argument or variable holds a NUL character, or the program\'s path holds "=".';
    throw new GateError("config_invalid", cause, "Remove it.");
  }
  const optionsDescriptor = pass({ data: `${options.join("\0")}\0` });
  return { argv: ["--args", optionsDescriptor, ...launchCommand(words.length, wiring, host)], descriptors };
}

function mountOptions(mount: Mount, plan: Plan, pass: (descriptor: Descriptor) => string): string[] {
  switch (mount.kind) {
    case "system":
      return ["--ro-bind", mount.path, mount.path];
    // By descriptor, so that another server cannot swap a directory for a symlink after we have checked it.
    case "read":
      return ["--ro-bind-fd", pass({ path: mount.source }), mount.path];
    case "write":
      return ["--bind-fd", pass({ path: mount.source }), mount.path];
    case "scratch":
      return ["--size", String(plan.limits.tmpMb * 1024 * 1024), "--tmpfs", mount.path];
    case "hidden-directory":
      return ["--tmpfs", mount.path];
    case "hidden-file":
      return ["--ro-bind", "/dev/null", mount.path];
    case "link":
      return ["--symlink", mount.target, mount.path];
    case "text":
      return ["--file", pass({ data: mount.content }), mount.path];
  }
}

/**
 * Runs the network helper, closes its channel, sets the limits and becomes the server. The entry's variables and
 * arguments travel under inert names until the last step, so that `LD_PRELOAD` or `NODE_OPTIONS` reach only the server.
 */
function launchCommand(words: number, wiring: Wiring, { limitFlags }: Host): string[] {
  const references = Array.from({ length: words }, (_, index) => `"\${WORD${index}}"`).join(" ");
  const script = [
    // In the background, so that the server need not wait for the helper's memory to be torn down.
    `[ "$(exec /usr/bin/env -i -C / NODE_CHANNEL_FD=${CHANNEL_FD} OPENSSL_CONF=/dev/null BUN_BE_BUN=1 "$@" </dev/null &)" = wired ]`,
    `exec ${CHANNEL_FD}>&- /usr/bin/prlimit ${limitFlags.join(" ")} /usr/bin/env -S '-i ${references}'`,
  ].join(" && ");
  return ["/bin/sh", "-c", script, "sandbox", ...wiringCommand(wiring)];
}
