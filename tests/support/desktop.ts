import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, vi } from "vitest";
import { privateBus } from "./keyring.js";
import { scratch, writeFiles } from "./scratch.js";

/** A real notification daemon, dunst, on a screen and a bus of the test's own. */
export async function desktop() {
  const home = scratch();
  const { address } = await privateBus(home);
  const env = { HOME: home, PATH: "/usr/bin:/bin", DBUS_SESSION_BUS_ADDRESS: address };
  const start = (command, args) => {
    const child = spawn(command, args, { env, stdio: ["ignore", "pipe", "ignore"] });
    onTestFinished(() => void child.kill());
    return child;
  };
  const [number] = await once(
    start("Xvfb", ["-displayfd", "1", "-nolisten", "tcp", "-nolisten", "unix"]).stdout,
    "data",
  );
  env.DISPLAY = `:${String(number).trim()}`;
  // dunst hands the buttons to a menu program, and presses the one that it prints.
  writeFiles(home, { dunstrc: `[global]\nmarkup = full\ndmenu = /bin/grep -F -f ${home}/button\n` });
  const daemon = start("dunst", ["-config", join(home, "dunstrc")]);
  const control = async (...args) => (await promisify(execFile)("dunstctl", args, { env })).stdout.trim();
  const showing = (count) =>
    vi.waitFor(async () => expect(await control("count", "displayed")).toBe(String(count)), {
      timeout: 30_000,
      interval: 100,
    });
  await showing(0);
  return {
    daemon,
    showing,
    variables: { DBUS_SESSION_BUS_ADDRESS: address },
    async press(button) {
      await showing(1);
      writeFiles(home, { button });
      await control("context");
    },
    dismiss: () => showing(1).then(() => control("close")),
    /** The newest notification that has been closed. */
    async last() {
      const { summary, body } = JSON.parse(await control("history")).data[0][0];
      return { summary: summary.data, body: body.data };
    },
  };
}
