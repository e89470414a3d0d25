/** Shows that the sandbox confines on this machine: one probe runs outside it, where every attempt works, and inside. */
import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { GateError } from "../base/errors.js";
import type { Places } from "../policy/paths.js";
import { runJob } from "./job.js";

const PROBE = `
const [file, port] = process.argv.slice(-2);
const net = require("net");
const report = (word) => console.log("got:" + word);
require("fs").readFile(file, (error) => error || report("file"));
net.connect(Number(port), "127.0.0.1", function () { report("network"); this.destroy(); }).on("error", () => {});
const unix = net.createServer().on("error", () => {}).listen("\\0soba-gate-probe-" + port, () => { report("socket"); unix.close(); });`;

const CLAIMS = {
  file: "a file outside the grants cannot be read",
  network: "a listener on this machine cannot be reached",
  socket: "the system call filter refuses unix sockets",
};

export async function proveSandbox({ places, env }: { places: Places; env: NodeJS.ProcessEnv }): Promise<string[]> {
  const directory = mkdtempSync(join(tmpdir(), "soba-gate-doctor-"));
  const listener = createServer((socket) => socket.on("error", () => {}).end());
  try {
    writeFileSync(join(directory, "canary"), "");
    await once(listener.listen(0, "127.0.0.1"), "listening");
    const args = ["-e", PROBE, join(directory, "canary"), String((listener.address() as AddressInfo).port)];
    const program = { path: process.execPath, mounts: [], chain: [] };
    const inside = await runJob({ program, args, places, gatewayEnv: env, signal: AbortSignal.timeout(30_000) });
    const outside = await promisify(execFile)(process.execPath, args, { cwd: directory, env: {} });
    for (const [word, claim] of Object.entries(CLAIMS)) {
      if (inside.succeeded && !inside.output.includes(`got:${word}`) && outside.stdout.includes(`got:${word}`))
        continue;
      throw new GateError(
        "sandbox_unavailable",
        `Could not show that ${claim}. ${inside.output}`,
        "Do not rely on this sandbox. Please report it.",
      );
    }
    return Object.values(CLAIMS);
  } finally {
    listener.close();
    rmSync(directory, { recursive: true });
  }
}
