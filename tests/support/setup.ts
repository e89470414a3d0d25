import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll } from "vitest";

fc.configureGlobal({ seed: 20260728 });

// No test may reach the real HOME, state directory or keychain, even by mistake.
const home = mkdtempSync(join(tmpdir(), "soba-gate-test-home-"));
process.env.HOME = home;
process.env.SOBA_GATE_HOME = join(home, "state");
process.env.DBUS_SESSION_BUS_ADDRESS = `unix:path=${join(home, "no-bus")}`;
for (const name of Object.keys(process.env)) {
  if (/^(XDG_|npm_config_|UV_|BUN_)/i.test(name)) delete process.env[name];
}
afterAll(() => rmSync(home, { recursive: true, force: true }));
