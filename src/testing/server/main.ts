/** The misbehaving server as a program: `<misbehaviour> [marker] [file to create at start]`. Built into one file. */
import { writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import type { Misbehaviour, Wire } from "./misbehaviours.js";
import { responder, write } from "./protocol.js";

const [how = "none", marker = "", footprint] = process.argv.slice(2);
if (footprint) writeFileSync(footprint, "started");

const lines = createInterface({ input: process.stdin });
const wire: Wire = {
  send: (json) => write(process.stdout, `${json}\n`),
  sendUnfinished: (text) => write(process.stdout, text),
  process: {
    writeError: (text) => write(process.stderr, text),
    stopReading() {
      lines.pause();
      setTimeout(() => process.exit(), 60_000);
    },
  },
};
process.stdout.setMaxListeners(0).on("error", () => process.exit());
const respond = responder(how as Misbehaviour, marker, true);
lines.on("line", (line) => void respond(JSON.parse(line), wire));
