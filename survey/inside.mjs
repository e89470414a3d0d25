// Tries each row and prints the table. run.mjs starts this in the survey's own network.
import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import { openInternet } from "./internet.mjs";
import { choose } from "./options.mjs";
import { startKeyring, startPart } from "./parts.mjs";
import { direct, gated } from "./trials.mjs";

const TARGET = 0.9;
const LOGS = "/mnt/cache/logs";

const { rows, backends, everything } = choose(process.argv.slice(2));
let current = rows[0];
const log = (text) => appendFileSync(`${LOGS}/${current.name}.txt`, `${text.trimEnd()}\n`);
mkdirSync(LOGS, { recursive: true });
await openInternet(() => current, log);
startKeyring();

const outcomes = new Map(backends.map((backend) => [backend, []]));
printRow("Server", "Package", ...backends);
printRow("---", "---", ...backends.map(() => "---"));
for (const row of rows) {
  current = row;
  writeFileSync(`${LOGS}/${row.name}.txt`, "== directly\n");
  for (const part of row.needs ?? []) await startPart(part);
  const broken = await direct(row, log);
  const cells = [];
  for (const backend of broken ? [] : backends) {
    log(`== behind the gate, on ${backend}`);
    const outcome = await gated(row, backend, log);
    outcomes.get(backend).push(outcome);
    cells.push(verdict(row, outcome));
  }
  printRow(
    row.name,
    `\`${row.npm ?? row.conda[1]}\``,
    ...(broken ? [`not counted, fails directly: ${brief(broken)}`] : cells),
  );
}

console.log();
for (const [backend, tried] of outcomes) {
  const working = tried.filter(({ failure }) => !failure);
  const pasted = working.filter(({ allow }) => !allow).length;
  const share = working.length / tried.length || 0;
  console.log(
    `${backend}: ${working.length} of ${tried.length} work (${Math.floor(share * 100)}%):`,
    `${pasted} as pasted, ${working.length - pasted} after one allow.`,
  );
  // The target is for the whole list. Of a chosen few, each must work.
  if (everything ? share < TARGET : working.length < rows.length) process.exitCode = 1;
}
console.log("Each server's transcript is in .cache/survey/logs.");
process.exit();

function verdict({ cause }, { allow, failure, heard }) {
  if (!failure) return allow ? "works after one `allow`" : "works as pasted";
  const told = cause?.test(heard) ? "told the true reason" : "not told the true reason";
  return `**fails**${allow ? " after one `allow`" : ""}, ${told}: ${brief(failure)}`;
}

function brief(text) {
  return text
    .replace(/[\p{C}\s|]+/gu, " ")
    .trim()
    .slice(0, 120);
}

function printRow(...cells) {
  console.log(`| ${cells.join(" | ")} |`);
}
