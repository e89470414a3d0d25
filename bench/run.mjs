// `npm run bench [row…]`: each figure beside its peer, as the table in docs/figures.md.
import { cpus } from "node:os";
import { needBuild, needSystemPrograms } from "../scripts/prerequisites.mjs";

const ROWS = [
  "machine",
  "calls",
  "sandbox",
  "largeProject",
  "files",
  "npx",
  "oneShot",
  "serve",
  "redaction",
  "scale",
  "download",
  "upload",
];

needSystemPrograms("bwrap", "curl", "git");
needBuild();
const rows = { ...(await import("./machine.mjs")), ...(await import("./rows.mjs")), ...(await import("./files.mjs")) };
console.log(`Node ${process.version}, ${cpus().length} × ${cpus()[0].model}\n`);
console.log("| Work | soba-gate | Peer | Figure | Target | Met |\n|---|---|---|---|---|---|");
for (const name of process.argv.length > 2 ? process.argv.slice(2) : ROWS) await rows[name]();
