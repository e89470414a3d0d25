import fc from "fast-check";
import { expect, test } from "vitest";
import { hintsFor } from "../../src/policy/annotations.js";

const HINTS = ["readOnlyHint", "destructiveHint", "openWorldHint", "idempotentHint"];
const claims = fc.option(fc.dictionary(fc.constantFrom(...HINTS), fc.boolean()), { nil: undefined });

test("annotations pass as they were sent, and a missing one stays missing", () => {
  fc.assert(
    fc.property(claims, (sent) => {
      expect(hintsFor(sent, { asks: false, readOnly: false })).toStrictEqual(sent);
    }),
  );
});

test("a tool that policy asks about warns, whatever it claims", () => {
  fc.assert(
    fc.property(claims, (sent) => {
      const hints = hintsFor(sent, { asks: true, readOnly: false });
      expect(hints).toMatchObject({ readOnlyHint: false, destructiveHint: true, openWorldHint: true });
      expect(hints.idempotentHint).not.toBe(true);
    }),
  );
});

test.each([
  [undefined, { readOnlyHint: true }],
  [{ openWorldHint: true }, { readOnlyHint: true, openWorldHint: true }],
  [{ readOnlyHint: false }, { readOnlyHint: false }],
  [{ destructiveHint: true }, { destructiveHint: true }],
])("the sandbox's proof takes no warning away from %j", (sent, shown) => {
  expect(hintsFor(sent, { asks: false, readOnly: true })).toEqual(shown);
});
