import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { type AuditRecord, TOOL } from "../../../audit/events.js";
import { type Filter, Timeline } from "../../../audit/read.js";
import { verifyChains } from "../../../audit/verify.js";
import { realDisk } from "../../../base/disk.js";
import { GateError } from "../../../base/errors.js";
import { advise, cli } from "../../../base/hint.js";
import { fits } from "../../../policy/calls.js";
import { counted } from "../../../redact/layout.js";
import { printableJson } from "../../../redact/printable.js";
import type { Session } from "../../session.js";
import { summarise, summaryTable } from "../../summary.js";
import { timelineWriter } from "../../timeline.js";

interface Flags extends Pick<Filter, "since" | "until" | "denied"> {
  readonly server?: readonly string[];
  readonly tool?: readonly string[];
  readonly allProjects?: boolean;
  readonly summary?: boolean;
  readonly follow?: boolean;
}

const UNIT_MS = { s: 1_000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 };
const DAYS_AGO = ["today", "yesterday"];
const BATCH_CHARACTERS = 64 * 1024;
const FOLLOW_MS = 300;

export async function audit(session: Session, flags: Flags): Promise<undefined> {
  const { json, project } = session.flags;
  if (flags.follow && flags.summary)
    throw new GateError("usage", "--follow never ends, so it cannot give a summary.", "Give one of the two.");
  const { places, configFile } = session.gateway().project;
  const everywhere = flags.allProjects === true || (project === undefined && !realDisk.kind(configFile));
  const filter = {
    denied: flags.denied,
    where: (record: AuditRecord) => isAmong(record.server, flags.server) && isAmong(record[TOOL], flags.tool),
    project: everywhere ? undefined : places.projectRoot,
    since: timeOf(flags.since, "since"),
    until: timeOf(flags.until, "until"),
  };
  const timeline = new Timeline(places.stateRoot, filter);
  if (flags.summary) {
    const servers = summarise(timeline.records(), everywhere);
    session.print(summaryTable(servers), { servers }, "verbatim");
  } else if (json && !flags.follow) {
    let count = 0;
    process.stdout.write('{"records":[');
    await stream(timeline, (record) => `${count++ > 0 ? "," : ""}\n${printableJson(record)}`);
    process.stdout.write("\n]}\n");
  } else {
    const line = timelineWriter(everywhere);
    const format = (record: AuditRecord): string => (json ? `${printableJson(record)}\n` : line(record));
    if ((await stream(timeline, format)) === 0 && !flags.follow) session.print("No records match.", undefined);
    while (flags.follow) await sleep(FOLLOW_MS).then(() => stream(timeline, format));
  }
  if (timeline.unreadable > 0)
    session.note(advise`${counted(timeline.unreadable, "line")} could not be read. Run ${cli("audit verify")}`);
}

export async function verify(session: Session): Promise<number> {
  const chains = verifyChains(session.gateway().project.places.stateRoot);
  const ok = chains.every(({ verdict }) => verdict !== "tampered");
  const records = chains.reduce((sum, chain) => sum + chain.records, 0);
  const findings = chains
    .filter(({ detail }) => detail)
    .map(({ file, verdict, detail }) => `${verdict}: ${file}\n  ${detail}`);
  const total = `${counted(records, "record")} in ${counted(chains.length, "file")}`;
  session.print([...findings, ok ? `The log is intact: ${total}.` : "The log has been altered."].join("\n"), {
    ok,
    records,
    chains,
  });
  return ok ? 0 : 1;
}

/** In batches, and waiting for the reader, so that any number of records takes the same memory. */
async function stream(timeline: Timeline, format: (record: AuditRecord) => string): Promise<number> {
  let batch = "";
  let count = 0;
  for (const record of timeline.records()) {
    count++;
    batch += format(record);
    if (batch.length < BATCH_CHARACTERS) continue;
    if (!process.stdout.write(batch)) await once(process.stdout, "drain");
    batch = "";
  }
  if (batch) process.stdout.write(batch);
  return count;
}

/** With `*`, a pattern is read as in a `deny` rule. */
function isAmong(name: unknown, patterns: readonly string[] | undefined): boolean {
  if (!patterns) return true;
  return (
    typeof name === "string" &&
    patterns.some((pattern) => fits(pattern, pattern.includes("*") ? "deny" : "allow", name))
  );
}

function timeOf(text: string | undefined, flag: "since" | "until"): string | undefined {
  if (text === undefined) return undefined;
  const daysAgo = DAYS_AGO.indexOf(text.toLowerCase());
  if (daysAgo >= 0) {
    // By the user's own clock.
    const day = new Date();
    day.setDate(day.getDate() - daysAgo);
    return new Date(flag === "until" ? day.setHours(23, 59, 59, 999) : day.setHours(0, 0, 0, 0)).toISOString();
  }
  const [, amount, unit] = /^(\d{1,7})([smhdw])$/.exec(text) ?? [];
  // The timeline shows local time, so a time with no zone means that. A bare day runs to its end.
  const day = /^\d{4}-\d\d-\d\d$/.test(text)
    ? `${text}T${flag === "until" ? "23:59:59.999" : "00:00"}`
    : text.replace(" ", "T");
  const written = /^\d{4}-\d\d-\d\dT/.test(day) ? Date.parse(day) : Number.NaN;
  const time = amount ? Date.now() - Number(amount) * UNIT_MS[unit as keyof typeof UNIT_MS] : written;
  if (!Number.isNaN(time)) return new Date(Math.max(time, 0)).toISOString();
  throw new GateError(
    "usage",
    `--${flag} is not a time.`,
    "Write today, yesterday, 2026-07-28, 2026-07-28T14:30, or an age such as 30m, 2h or 7d.",
  );
}
