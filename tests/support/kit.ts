import { expect, test } from "vitest";
import { gatewayHost, plainSdkHost, scenarios } from "../../src/testing/index.js";

/** The kit's scenarios for one guarantee. Each must hold on soba-gate, and be broken by a client with no protection. */
export function kitScenarios(guarantee) {
  test.each(scenarios.filter((scenario) => scenario.guarantee === guarantee))("kit: $name", async ({ run }) => {
    expect(await run(gatewayHost)).toBe("passed");
    await expect(run(plainSdkHost)).rejects.toMatchObject({
      name: "AssertionError",
      message: expect.not.stringMatching(/^Control:/),
    });
  });
}
