import { exitCodeOf } from "../base/errors.js";
import { advise, cli } from "../base/hint.js";
import { printableLine } from "../redact/printable.js";
import type { Session } from "./session.js";

/** A server that fails hides no other, and sets the exit code. */
export async function listEach<T>(
  session: Session,
  ids: readonly string[],
  list: (id: string) => Promise<T>,
  report: (lists: T[]) => [text: string, data: object],
): Promise<number | undefined> {
  const outcomes = await Promise.allSettled(ids.map(list));
  const failures = outcomes.flatMap((outcome, index) =>
    outcome.status === "rejected" ? [{ server: ids[index] as string, error: session.safe(outcome.reason) }] : [],
  );
  const error = failures[0]?.error;
  const [text, data] = report(outcomes.flatMap((outcome) => (outcome.status === "fulfilled" ? [outcome.value] : [])));
  session.print(failures.length === ids.length && error ? "" : text, {
    ...data,
    ...(error && { error, errors: failures.map((failure) => ({ server: failure.server, ...failure.error.toJSON() })) }),
  });
  const gateway = session.gateway();
  for (const { id, state, withheldTools } of gateway.status().servers) {
    if (state !== "ready" || withheldTools.length === 0) continue;
    const names = printableLine(withheldTools.join(", "));
    session.note(advise`${id}: withheld, as new or changed: ${names}\nTo review them, run ${cli(`approve ${id}`)}`);
  }
  session.warnOfMistakes(
    gateway,
    ids.filter((_, index) => outcomes[index]?.status === "fulfilled"),
  );
  if (!session.flags.json) for (const failure of failures) session.complain(failure.error, failure.server);
  return error && exitCodeOf(error.code);
}
