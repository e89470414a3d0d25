import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { world } from "../support/world.js";

test("the state directory follows the HOME that a host passes", async () => {
  const w = world(undefined, {}, { SOBA_GATE_HOME: undefined });
  await w.approved();
  expect(existsSync(join(w.home, ".local/state/soba-gate/servers"))).toBe(true);
});
