import { collectGarbage } from "../../../install/gc.js";
import { printableLine } from "../../../redact/printable.js";
import type { Session } from "../../session.js";

export async function gc(session: Session, { dryRun = false }: { dryRun?: boolean }): Promise<undefined> {
  const freed = await collectGarbage(session.gateway().project.places.stateRoot, dryRun);
  const bytes = freed.reduce((sum, each) => sum + each.bytes, 0);
  const lines = [
    `${dryRun ? "Would free" : "Freed"} ${size(bytes)}:`,
    ...freed.map((each) => `${size(each.bytes).padStart(12)}  ${printableLine(each.name)}`),
  ];
  return session.print(freed.length > 0 ? lines.join("\n") : "There is nothing to free.", { freed, bytes, dryRun });
}

function size(bytes: number): string {
  return bytes < 2 ** 20 ? `${bytes / 1024} KiB` : `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}
