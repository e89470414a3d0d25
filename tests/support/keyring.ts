import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { expect, onTestFinished, vi } from "vitest";
import { osKeychain } from "../../src/auth/keychain.js";
import { scratch } from "./scratch.js";

const BUS = (socket) => `<busconfig><type>session</type><listen>unix:path=${socket}</listen>
  <policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>`;

/** A real gnome-keyring on a bus of the test's own. Nothing can be started on that bus but by the test. */
export async function privateKeyring() {
  const home = scratch();
  const socket = join(home, "bus");
  const env = {
    HOME: home,
    XDG_RUNTIME_DIR: home,
    DBUS_SESSION_BUS_ADDRESS: `unix:path=${socket}`,
    PATH: "/usr/bin:/bin",
  };
  const start = (command, args) => {
    const child = spawn(command, args, { env, stdio: ["pipe", "pipe", "ignore"] });
    onTestFinished(() => void child.kill("SIGKILL"));
    return child;
  };
  const config = join(scratch({ "bus.xml": BUS(socket) }), "bus.xml");
  await once(start("dbus-daemon", [`--config-file=${config}`, "--nofork", "--print-address"]).stdout, "data");
  const daemon = start("gnome-keyring-daemon", ["--foreground", "--unlock", "--components=secrets"]);
  daemon.stdin.end("test-password");
  const store = osKeychain(env);
  await vi.waitFor(() => expect(store.set("ready", "yes")).resolves.toBeUndefined(), {
    timeout: 20_000,
    interval: 100,
  });
  return { env, home, daemon, store, variables: { DBUS_SESSION_BUS_ADDRESS: env.DBUS_SESSION_BUS_ADDRESS } };
}

export function memoryStore() {
  const entries = new Map();
  return {
    entries,
    get: async (key) => entries.get(key),
    set: async (key, value) => void entries.set(key, value),
    delete: async (key) => void entries.delete(key),
  };
}
