import { hash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { DIFFERENCES } from "./differences.js";
import { GATED_ROUTES } from "./routes.js";

/** The rows that have changed an outcome so far. */
export const applied = new Set();

/** Plays one step to each of its peers on every route. */
export async function compare({ peers, run, direct: sane, routes = GATED_ROUTES }, { sessions }, expect) {
  const outcomes = async (route, peer) => [await run(sessions[route][peer], peer)].flat();
  const comparing = peers.map(async (peer) => {
    const [direct, ...gated] = await Promise.all(["direct", ...routes].map((route) => outcomes(route, peer)));
    expect(brief(direct), `${peer}, directly`).toMatchObject(brief([sane].flat()));
    for (const [index, route] of routes.entries()) {
      const expected = direct.map((outcome) => withDifferences(outcome, peer, route));
      expect.soft(brief(gated[index]), `${peer}, through ${route}`).toEqual(brief(expected));
    }
  });
  await Promise.all(comparing);
}

function withDifferences(direct, peer, route) {
  const context = { direct, peer, route, served: route !== "library" };
  return Object.entries(DIFFERENCES).reduce((outcome, [name, row]) => {
    const changed = row(outcome, context) || outcome;
    if (!isDeepStrictEqual(changed, outcome)) applied.add(name);
    return changed;
  }, direct);
}

/** With each long string as its ends and digest. A diff of megabytes takes minutes, and nobody can read it. */
function brief(value) {
  if (typeof value === "string")
    return value.length < 20_000 ? value : `${value.slice(0, 60)}…${hash("sha256", value)}…${value.slice(-60)}`;
  if (Array.isArray(value)) return value.map(brief);
  if (value?.constructor !== Object || value.asymmetricMatch) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, brief(item)]));
}
