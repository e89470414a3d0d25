/** Which back end a sandbox gets: the one that is forced, or the strongest that works on this machine. */
import { GateError } from "../errors.js";
import type { Backend, BackendName } from "./backend.js";
import { bubblewrap } from "./bwrap.js";
import { landlock } from "./landlock/backend.js";
import { hasSandbox } from "./machine.js";

const STRONGEST_FIRST: readonly Backend[] = [bubblewrap, landlock];
const VARIABLE = "SOBA_GATE_BACKEND";

/** A trial costs a process, so each is made once, and not at all for a start that succeeds. */
const obstacles = new Map<Backend, GateError | undefined>();

export function obstacleTo(backend: Backend): GateError | undefined {
  if (!obstacles.has(backend)) obstacles.set(backend, backend.obstacle());
  return obstacles.get(backend);
}

export function candidates(env: NodeJS.ProcessEnv): readonly Backend[] {
  const forced = env[VARIABLE]?.trim().toLowerCase();
  const found = STRONGEST_FIRST.filter(({ name }) => !forced || name === forced);
  if (found.length > 0) return found;
  throw new GateError(
    "sandbox_unavailable",
    `${VARIABLE} names no back end.`,
    'Set it to "bubblewrap" or "landlock", or unset it.',
  );
}

/** Runs `start` on the first back end that has no obstacle. */
export async function onStrongest<T>(env: NodeJS.ProcessEnv, start: (backend: Backend) => Promise<T>): Promise<T> {
  const backends = candidates(env);
  for (const backend of backends.filter((each) => !obstacles.get(each))) {
    try {
      return await start(backend);
    } catch (error) {
      if (!obstacleTo(backend)) throw error;
    }
  }
  const all = backends.flatMap((backend) => obstacleTo(backend) ?? []);
  throw new GateError("sandbox_unavailable", all.map(({ message }) => message).join("\n"), all[0]?.hint ?? "");
}

/** The one that a start would use. Undefined if a start would be refused. */
export function backendHere(env: NodeJS.ProcessEnv): BackendName | undefined {
  try {
    return hasSandbox() ? candidates(env).find((backend) => !obstacleTo(backend))?.name : undefined;
  } catch {
    return undefined;
  }
}

/** Its name, what it leaves visible, and why no stronger one is used. */
export function describeBackend(env: NodeJS.ProcessEnv): string[] {
  const name = backendHere(env);
  if (name !== "landlock") return [name ?? "none works here: run soba-gate doctor"];
  const passedOver = candidates(env).flatMap((backend) => obstacleTo(backend) ?? []);
  return [
    "landlock: a server that guesses a hidden file's path can learn its size and times, but cannot read it",
    ...passedOver.map(({ message }) => message),
  ];
}
