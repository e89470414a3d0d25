import { expect, test } from "vitest";
import { GateError } from "../../src/base/errors.js";
import { SideListing } from "../../src/client/session/side-listing.js";

test.each([
  ["a listing that the server refuses counts as empty", "server_error", []],
  ["one that is given up stays unknown, so that it is not pinned as empty", "aborted", undefined],
  ["so does one that is cut off", "crashed", undefined],
])("%s", async (_name, code, items) => {
  expect(await new SideListing(() => {}).from(Promise.reject(new GateError(code, "", "")), false)).toEqual(items);
});
