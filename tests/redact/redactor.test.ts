import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import fc from "fast-check";
import { expect, test } from "vitest";
import { createRedactor } from "../../src/redact/index.js";
import { createCanary } from "../../src/testing/index.js";
import { generator, ordinaryLines, secretLines } from "../support/corpus.js";
import { MARKED_LINES } from "../support/log-lines.js";
import { world } from "../support/world.js";

const seeds = Array.from({ length: 30 }, (_, seed) => generator(seed + 1));
const secrets = seeds.flatMap(secretLines);
const ordinary = seeds.flatMap(ordinaryLines);
const KNOWN = 'p@ss w/ord+"é"\\-4f9a';
const redactor = createRedactor({ secrets: [KNOWN] });

test("every secret of the generated corpus is gone, with none of them known beforehand", () => {
  expect(secrets.length).toBeGreaterThan(6_000);
  expect(
    secrets
      .filter(({ secret, line }) => redactor.text(line).includes(secret.slice(-12)))
      .map(({ line }) => line)
      .slice(0, 20),
  ).toEqual([]);
});

test("no ordinary line changes", () => {
  expect(ordinary.filter((line) => redactor.text(line) !== line).slice(0, 20)).toEqual([]);
});

test.each([
  ['token="a9Xk 2Qm7" next', 'token="[REDACTED]" next'],
  ["token=[a9Xk 2Qm7] next", "token=[[REDACTED]] next"],
  ["Server=db;Password={a9Xk;2Qm7};User=ada", "Server=db;Password={[REDACTED]};User=ada"],
  ["<password>open sesame</password>", "<password>[REDACTED]</password>"],
  ["<password><![CDATA[open sesame]]></password>", "<password><![CDATA[[REDACTED]]]></password>"],
])("the mask covers the whole value, and nothing else, in %s", (line, masked) => {
  expect(redactor.text(line)).toBe(masked);
});

test.each([
  ["percent", encodeURIComponent(KNOWN)],
  ["lower-case percent", encodeURIComponent(KNOWN).replace(/%../g, (code) => code.toLowerCase())],
  ["form", new URLSearchParams({ a: KNOWN }).toString().slice(2)],
  ["JSON twice", JSON.stringify(JSON.stringify(KNOWN)).slice(3, -3)],
  ["\\uXXXX", [...KNOWN].map((each) => `\\u${each.charCodeAt(0).toString(16).padStart(4, "0")}`).join("")],
  ["hex", Buffer.from(KNOWN).toString("hex")],
])("a known value is found as %s", (_name, encoded) => {
  expect(redactor.text(`saw ${encoded} here`)).toBe("saw [REDACTED] here");
});

test.each(["", "a", "ab"])("a known value is found inside base64, after %j", (prefix) => {
  const line = Buffer.from(`${prefix}${KNOWN}!`).toString("base64");
  expect([createCanary(KNOWN).foundIn(line), redactor.text(line)]).toEqual([
    true,
    expect.stringMatching(/^.{0,4}\[REDACTED\].{0,5}$/),
  ]);
});

test("objects are copied, with cycles, errors and headers, and the original is left alone", () => {
  const value = {
    password: 1234,
    headers: new Headers({ authorization: "Bearer abc" }),
    error: new Error(KNOWN),
    count: 3,
  };
  value.self = value;
  expect(redactor.value(value)).toMatchObject({
    password: "[REDACTED]",
    headers: { authorization: "[REDACTED]" },
    error: { message: "[REDACTED]" },
    count: 3,
    self: "[circular]",
  });
  expect(value.password).toBe(1234);
});

const piece = fc.oneof(
  fc.constantFrom(...secrets.slice(0, 230).map(({ line }) => line)),
  fc.constantFrom(...ordinary.slice(0, 18)),
  fc.constantFrom(KNOWN, "token", "=", ": ", '"', "Bearer ", "password", "\\n", "%20", "[", "😀"),
  fc.string(),
);
const document = fc
  .array(fc.tuple(piece, fc.constantFrom("\n", "\n", " ", "\r\n", "")), { maxLength: 8 })
  .map((parts) => parts.flat().join(""));

test("any chunking of a stream gives the same output as the whole text", async () => {
  await fc.assert(
    fc.asyncProperty(document, fc.integer({ min: 1, max: 40 }), async (whole, size) => {
      const bytes = Buffer.from(whole);
      const chunks = Array.from({ length: Math.ceil(bytes.length / size) }, (_, index) =>
        bytes.subarray(index * size, (index + 1) * size),
      );
      expect(await text(Readable.from(chunks).pipe(redactor.stream()))).toBe(redactor.text(whole));
    }),
    { numRuns: 500 },
  );
});

test("redacting twice changes nothing", () => {
  fc.assert(
    fc.property(document, (whole) => redactor.text(redactor.text(whole)) === redactor.text(whole)),
    { numRuns: 2_000 },
  );
});

test("personal data is masked only on request, and ordinary lines still stand", async () => {
  const input = `mail ada@example.com or call (415) 555-0134\n${ordinary.slice(0, 16).join("\n")}\n`;
  const w = world();
  expect((await w.cli("redact", { input })).stdout).toBe(input);
  expect((await w.cli("redact --pii", { input })).stdout).toBe(
    input.replace("ada@example.com", "[REDACTED]").replace("(415) 555-0134", "[REDACTED]"),
  );

  w.configure({ s: { command: "node", args: ["scriptable.mjs"] } }, { redact: { pii: true } });
  await (await w.approved()).call("mcp_s_echo", { to: "ada@example.com" });
  expect(w.records().find(({ type }) => type === "call")["gen_ai.tool.call.arguments"]).toBe('{"to":"[REDACTED]"}');
});

test.each(MARKED_LINES)("%j", (line) => {
  expect(redactor.text(line.replace(/[«»]/g, ""))).toBe(line.replace(/«.*?»/g, "[REDACTED]"));
});

test.each(["dop_v1_", "gsk_", "hvs.", "ntn_", "pypi-Ag", "sbp_", "shpat_", "sntryu_", "tskey-auth-", "xai-"])(
  "a token that begins with %s is masked, and a name that does is not",
  (prefix) => {
    const name = `${prefix}client_settings_for_the_importer`;
    expect(redactor.text(`${prefix}${seeds[0].word(40)} ${name}`)).toBe(`[REDACTED] ${name}`);
  },
);
