import { expect, test } from "vitest";
import { propose } from "../../src/gate/approval/proposal.js";
import { projectAt } from "../../src/hosts/gateway.js";
import { digestOnFirstTerms } from "../../src/migrations/approvals.js";
import { parseConfig } from "../../src/policy/config/load.js";

test("each version of the terms digests an entry as it always has", () => {
  const [config] = parseConfig("mcp.json", '{"servers":{"s":{"command":"/bin/sh","trustMode":"dangerous"}}}').servers;
  const { terms, digest } = propose(config, projectAt({ projectRoot: "/p", env: { HOME: "/h" } }));
  expect([digestOnFirstTerms(terms), digest]).toEqual([
    "d1508d4abf11b25c279b17204766a00993f29b008749dad2c7af087e2c72b682",
    "135fecc34ca10f67dd915544147860ff4bc710e35027de2083b790dfabc009c4",
  ]);
});
