import { checkLock, writeLock } from "../../../hosts/manage/lock.js";
import { printableLine } from "../../../redact/printable.js";
import type { Session } from "../../session.js";

export async function lock(
  session: Session,
  named: string[],
  { check }: { check?: boolean },
): Promise<number | undefined> {
  const gateway = await session.open();
  if (!check) {
    const written = await writeLock(gateway, named);
    return session.print(`Locked ${written.servers.join(", ") || "no server"} in ${written.file}`, written);
  }
  const drift = await checkLock(gateway, named);
  const lines = drift.map(({ server, message }) => `${printableLine(server)}: ${message}`);
  const advice = `If these changes are intended, run ${gateway.project.spelling({ line: "lock" })}`;
  session.print(drift.length > 0 ? [...lines, advice].join("\n") : "Every server matches the lock.", { drift });
  return drift.length > 0 ? 1 : undefined;
}
