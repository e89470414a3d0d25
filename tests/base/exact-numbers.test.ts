import { once } from "node:events";
import { createInterface } from "node:readline";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parseExact, stringifyExact } from "../../src/base/json.js";
import { coerce, parseJsonArguments } from "../../src/cli/arguments.js";
import { parseMessages } from "../../src/client/wire.js";
import { sobaResult } from "../../src/hosts/soba/results.js";
import { remoteServer } from "../support/remote.js";
import { textOf, world } from "../support/world.js";

const HARD = [
  "1234567890123456789",
  "-9007199254740993",
  "0.1234567890123456789",
  "1e400",
  "1E-400",
  "-0",
  "-0.0",
  `1${"0".repeat(21)}`,
];
const NUMBERS = `{"n":[${HARD}]}`;

test.each(HARD)("%s is kept, alone and beside strings that look like it", (number) => {
  for (const json of [number, `{"a\\\\":${number},"b":"\\",${number}","__proto__":[${number}]}`])
    expect(stringifyExact(parseExact(json))).toBe(json);
});

test("whatever a double holds is read and written as JSON does", () => {
  const same = (value) => {
    const json = JSON.stringify([value, "[1234567890123456789"]);
    expect(parseExact(json)).toEqual(JSON.parse(json));
    expect(stringifyExact(parseExact(json))).toBe(json);
    const around = (number) => ({
      number,
      plain: JSON.parse(json),
      gone: undefined,
      holes: [undefined],
      day: new Date(0),
    });
    for (const indent of [0, 2])
      expect(stringifyExact(around(7n), indent)).toBe(JSON.stringify(around(7), null, indent));
  };
  fc.assert(fc.property(fc.jsonValue(), same), { seed: 1, numRuns: 300 });
  expect(parseExact("[1.0, 1.500000000000000000, 1e003, 0e999]")).toEqual([1, 1.5, 1000, 0]);
});

test("a host that knows nothing of exact numbers can still compute with one, and print it unrounded", () => {
  const [id, ratio] = parseExact("[1234567890123456789, 0.50000000000000000001]");
  expect([ratio * 2, ratio.toFixed(1), `${id}`]).toEqual([1, "0.5", "1234567890123456789"]);
  expect(JSON.stringify({ id })).toContain("1234567890123456789");
  expect(textOf(sobaResult("s", { content: [], structuredContent: { id } }, undefined))).toContain(
    ": 1234567890123456789",
  );
});

test("tool definitions and the protocol's own numbers stay doubles", () => {
  const json = '{"jsonrpc":"2.0","id":1,"result":{"tools":[{"arguments":{"maximum":9223372036854775807}}]}}';
  expect(parseMessages(json)).toEqual([JSON.parse(json)]);
});

test("the command line's numbers are exact", () => {
  const properties = { i: { type: "integer" }, f: { type: "number" }, list: { type: "array" } };
  const pairs = Object.entries({
    i: "+01234567890123456789",
    f: ".1234567890123456789",
    list: "[1e400]",
    any: HARD[0],
  });
  expect(stringifyExact(coerce(pairs, { properties, additionalProperties: true }))).toBe(
    '{"i":1234567890123456789,"f":0.1234567890123456789,"list":[1e400],"any":1234567890123456789}',
  );
  expect(() => coerce([["i", "1.0000000000000000001"]], { properties })).toThrow("must be of type integer");
  expect(stringifyExact(parseJsonArguments(NUMBERS))).toBe(NUMBERS);
});

/** The reply to a call, made from its text: the arguments as they arrived, in the text and as structured content. */
function mirror(line) {
  const sent = /"arguments":(\{.*?\})/.exec(line)[1];
  const content = JSON.stringify([{ type: "text", text: sent }]);
  return `{"jsonrpc":"2.0","id":${JSON.parse(line).id},"result":{"resultType":"complete","content":${content},"structuredContent":${sent}}}`;
}

async function mirrors() {
  const remote = async (era, type, frame) => {
    const intercept = (_request, response, { method }, raw) =>
      method === "tools/call" && response.writeHead(200, { "content-type": type }).end(frame(mirror(raw)));
    return { url: (await remoteServer({ era, intercept })).url };
  };
  const prelude = `server.tools[0].name = "ping"; server.methods["tools/call"] = () => new Promise(() => {});
    process.stdin.on("data", (line) => line.includes("tools/call") && console.log((${mirror})(String(line))))`;
  const servers = {
    stdio: { command: "node", args: ["scriptable.mjs"] },
    json: await remote("legacy", "application/json", (reply) => reply),
    sse: await remote("modern", "text/event-stream", (reply) => `data: ${reply}\n\n`),
  };
  const w = world(servers, { "prelude.js": prelude });
  return { w, gateway: await w.approved(), ids: Object.keys(servers) };
}

test("numbers pass exactly both ways, over every transport, for the library, the CLI and serve", async () => {
  const { w, gateway, ids } = await mirrors();
  for (const id of ids) {
    const result = await gateway.call({ server: id, tool: "ping" }, parseExact(NUMBERS));
    expect([textOf(result), stringifyExact(result.structuredContent)]).toEqual([NUMBERS, NUMBERS]);
  }
  expect(textOf(await gateway.call("mcp_stdio_ping", { n: 2n ** 64n }))).toBe('{"n":18446744073709551616}');

  const { stdout } = await w.cli(["call", "stdio", "ping", "--json", "--args", NUMBERS]);
  expect(stdout.replace(/\s/g, "")).toContain(`"structuredContent":${NUMBERS}`);

  const serve = w.spawn(["serve"]);
  const lines = createInterface({ input: serve.stdout });
  const ask = async (method, params) => {
    serve.stdin.write(`{"jsonrpc":"2.0","id":1,"method":"${method}","params":${params}}\n`);
    for (;;) {
      const [line] = await once(lines, "line");
      if (JSON.parse(line).id === 1) return line;
    }
  };
  await ask("initialize", '{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"t","version":"1"}}');
  for (const id of ids)
    expect(await ask("tools/call", `{"name":"mcp_${id}_ping","arguments":${NUMBERS}}`)).toContain(
      `"structuredContent":${NUMBERS}`,
    );
});
