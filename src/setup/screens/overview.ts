/** The table of the whole machine that `status` begins with. */
import type { Places } from "../../policy/paths.js";
import { counted, keyText } from "../../redact/layout.js";
import { awaitsProtect, type HostEntry, PROTECT } from "../overview.js";
import { columns, type Line, short } from "./columns.js";

const TONES = { protected: "green", unprotected: "yellow", broken: "red" } as const;

export function overviewScreen(entries: readonly HostEntry[], places: Places): Line[] {
  // What most rows would say is said once, below.
  const rows = entries.map((entry) => {
    const { name, host, file, state, reason, cure } = entry;
    return {
      cells: [keyText(name), host.name, [state, TONES[state]] as const, short(file, places)],
      notes: reason && !awaitsProtect(entry) ? [`${reason.split("\n")[0]} ${cure}`] : [],
    };
  });
  const totals = Object.keys(TONES).flatMap((state) => {
    const count = entries.filter((entry) => entry.state === state).length;
    return count > 0 ? `${count} ${state}` : [];
  });
  const plain = entries.filter(awaitsProtect).length;
  return [
    ...columns(["Server", "Agent", "State", "File"], rows),
    [""],
    [`Your agents have ${counted(entries.length, "server")}: ${totals.join(", ")}.`],
    ...(plain > 0 ? [[`${plain} of them can be put behind soba-gate. ${PROTECT}`]] : []),
  ];
}
