/** Which back end a sandbox gets: the one that is forced, or the strongest that works on this machine. */
import { attempt, GateError } from "../base/errors.js";
import type { Backend, BackendName } from "./backend.js";
import { bubblewrap } from "./bwrap.js";
import { landlock } from "./landlock/backend.js";
import { hasSandbox } from "./machine.js";

const STRONGEST_FIRST: readonly Backend[] = [bubblewrap, landlock];
const VARIABLE = "SOBA_GATE_BACKEND";

/** Each trial is made once, so the back end cannot change between the check of an approval and a start. */
const obstacles = new Map<Backend, GateError | undefined>();

export function obstacleTo(backend: Backend): GateError | undefined {
  if (!obstacles.has(backend)) obstacles.set(backend, backend.obstacle());
  return obstacles.get(backend);
}

function candidates(env: NodeJS.ProcessEnv): readonly Backend[] {
  const forced = env[VARIABLE]?.trim().toLowerCase();
  const found = STRONGEST_FIRST.filter(({ name }) => !forced || name === forced);
  if (found.length > 0) return found;
  throw new GateError(
    "sandbox_unavailable",
    `${VARIABLE} names no back end.`,
    'Set it to "bubblewrap" or "landlock", or unset it.',
  );
}

export function strongest(env: NodeJS.ProcessEnv): Backend {
  const backends = candidates(env);
  const found = backends.find((backend) => !obstacleTo(backend));
  if (found) return found;
  const all = backends.flatMap((backend) => obstacleTo(backend) ?? []);
  throw new GateError("sandbox_unavailable", all.map(({ message }) => message).join("\n"), all[0]?.hint ?? "");
}

/** The one that a start would use. Undefined if a start would be refused. */
export function backendHere(env: NodeJS.ProcessEnv): BackendName | undefined {
  return attempt(() => (hasSandbox() ? strongest(env).name : undefined));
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
