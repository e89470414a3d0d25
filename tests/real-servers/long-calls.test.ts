// Steps of the direct-against-gated comparison that take too long for `npm test`.
import { afterAll, beforeAll, test } from "vitest";
import { compare } from "../parity/compare.js";
import { EVERYTHING, OWN_PEERS, openRoutes } from "../parity/routes.js";
import { LONG_SCRIPT } from "../parity/script.js";

let routes: Awaited<ReturnType<typeof openRoutes>>;
beforeAll(async () => {
  routes = await openRoutes([...OWN_PEERS, ...EVERYTHING]);
});
afterAll(() => routes?.close());

for (const step of LONG_SCRIPT) test.concurrent(step.name, ({ expect }) => compare(step, routes, expect));
