import { Readable } from "node:stream";
import { expect, test } from "vitest";
import { EventStream } from "../../src/client/streamable/events.js";
import { failure } from "../support/world.js";

const LIMIT = 100_000;
const MESSAGE = 'data: {"jsonrpc":"2.0","method":"ping"}\n\n';

async function methodsIn(chunks) {
  const methods = [];
  await new EventStream(LIMIT, ({ method }) => methods.push(method)).read(
    Readable.from(chunks.map((text) => Buffer.from(text))),
  );
  return methods;
}

test.each([
  ["empty lines of data", "data:\n".repeat(100)],
  ["short data between long comments", `data: 12345678901234\n:${"x".repeat(10_000)}\n`],
])("an event that never ends is refused by the memory that it takes: %s", async (_name, chunk) => {
  expect((await failure(methodsIn([...Array(50).fill(chunk), MESSAGE]))).code).toBe("limit_exceeded");
  expect(await methodsIn([...Array(50).fill(`${chunk}\n`), MESSAGE])).toEqual(["ping"]);
});
