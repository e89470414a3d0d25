import { expect, test } from "vitest";
import { gatewayHost, plainSdkHost, scenarios } from "../../src/testing/index.js";

/** Starts nothing while its log is broken, but once a server runs, sends what it cannot record. */
async function carelessHost(setup) {
  const [gated, plain] = [await gatewayHost(setup), await plainSdkHost(setup)];
  let running = false;
  return {
    async call(...call) {
      const result = await gated
        .call(...call)
        .catch((error) => (running ? plain.call(...call) : Promise.reject(error)));
      running = true;
      return result;
    },
    close: () => Promise.all([gated.close(), plain.close()]),
  };
}

test("the kit fails a host that minds its log only at a start", async () => {
  const { run } = scenarios.find(({ name }) => name === "a call that cannot be recorded is not sent");
  await expect(run(carelessHost)).rejects.toThrow("The call ran with no record.");
});

test("a scenario that a host cannot take part in is skipped, and not passed", async () => {
  const toolsOnly = async (setup) => ({ ...(await plainSdkHost(setup)), request: undefined });
  const { run } = scenarios.find(({ name }) => name === "a token in a resource is masked");
  expect(await run(toolsOnly)).toBe("skipped");
  await expect(run(plainSdkHost)).rejects.toThrow("The token came through");
});
