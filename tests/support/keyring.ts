import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { expect, onTestFinished, vi } from "vitest";
import { osKeychain } from "../../src/auth/keychain.js";
import { scratch } from "./scratch.js";

const BUS = (address) => `<busconfig><type>session</type><listen>${address}</listen>
  <policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>`;

const PASSWORDLESS = {
  ".local/share/keyrings/default": "plain",
  ".local/share/keyrings/plain.keyring": "[keyring]\ndisplay-name=plain\nlock-on-idle=false\nlock-after=false\n",
};

export async function privateBus(directory, address = `unix:path=${join(directory, "bus")}`) {
  const config = join(scratch({ "bus.xml": BUS(address) }), "bus.xml");
  const args = [`--config-file=${config}`, "--nofork", "--print-address"];
  const daemon = spawn("dbus-daemon", args, { env: { PATH: "/usr/bin:/bin" }, stdio: ["ignore", "pipe", "ignore"] });
  onTestFinished(() => void daemon.kill("SIGKILL"));
  await once(daemon.stdout, "data");
  return { address };
}

/** A real gnome-keyring on a bus of the test's own. Nothing can be started on that bus but by the test. */
export async function privateKeyring({ passwordless = false } = {}) {
  const home = scratch(passwordless ? PASSWORDLESS : {});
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
  await privateBus(home);
  const store = osKeychain(env);
  const self = {
    env,
    home,
    store,
    variables: { DBUS_SESSION_BUS_ADDRESS: env.DBUS_SESSION_BUS_ADDRESS },
    /** Ends with a write, so the daemon has saved all that it read. */
    async restart() {
      if (self.daemon?.kill("SIGKILL")) await once(self.daemon, "exit");
      self.daemon = start("gnome-keyring-daemon", [
        "--foreground",
        "--components=secrets",
        ...(passwordless ? [] : ["--unlock"]),
      ]);
      self.daemon.stdin.end(passwordless ? undefined : "test-password");
      await vi.waitFor(() => expect(store.set("ready", "yes")).resolves.toBeUndefined(), {
        timeout: 20_000,
        interval: 100,
      });
    },
    /** An item as it is stored, past our encoding: `getPassword`, or `setPassword` and a value. */
    raw(key, method, ...args) {
      const entry = `new (require("@napi-rs/keyring").Entry)("soba-gate", "${key}", { linux: { store: "secret-service" } })`;
      const code = `process.stdout.write(${entry}.${method}(...${JSON.stringify(args)}) ?? "")`;
      return execFileSync(process.execPath, ["-e", code], { env, encoding: "utf8" });
    },
  };
  await self.restart();
  return self;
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
