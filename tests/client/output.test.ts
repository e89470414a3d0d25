import { createHash } from "node:crypto";
import { describe, expect, test } from "vitest";
import { boundResult, redactAndBound } from "../../src/client/output.js";
import { sobaResult } from "../../src/hosts/soba/results.js";
import { Redactor } from "../../src/redact/redactor.js";
import { textOf } from "../support/world.js";

const MIB = 1024 * 1024;
const TOKEN = "made-up-9f3a7c1d5e8b2a46";
const noise = (bytes) => createHash("shake256", { outputLength: bytes }).update("seed").digest();
const base64 = noise(1_500_000).toString("base64");
const text = (words) => ({ type: "text", text: words });
const image = { type: "image", mimeType: "image/png", data: base64 };
const audio = { type: "audio", mimeType: "audio/wav", data: base64 };
const blob = { type: "resource", resource: { uri: "file:///a.pdf", blob: base64 } };
/** Short, so that a failure does not print megabytes. */
const digest = (value) => createHash("sha256").update(JSON.stringify(value)).digest("hex");

const redactor = new Redactor();
redactor.add(TOKEN);
const known = (result) => redactor.knownValue(result);
const gated = (result, budget = undefined) => redactAndBound(result, budget, known).result;

describe("with no maxOutputBytes", () => {
  test.each([
    ["an image, audio and a blob", { content: [image, audio, blob] }],
    ["media and its copy", { content: [image, blob], structuredContent: { content: [image, blob] } }],
    ["a copy under any name", { content: [image], structuredContent: { shots: [base64] } }],
    ["media in structured content alone", { content: [], structuredContent: { image } }],
  ])("%s passes whole", (_name, result) => {
    expect(digest(gated(result))).toBe(digest(result));
  });

  test("text is still cut, and the media on both sides of it is kept", () => {
    const { content } = gated({ content: [image, text("word ".repeat(MIB)), audio] });
    expect(content.map(({ type }) => type)).toEqual(["image", "text", "audio", "text"]);
    expect([content[0].data === base64, content[2].data === base64]).toEqual([true, true]);
    expect(content[1].text.length).toBeGreaterThan(MIB - 200);
    expect(content[1].text.length).toBeLessThan(MIB);
  });

  test("text does not pass as media by taking its shape", () => {
    const structuredContent = { mimeType: "image/png", data: "word ".repeat(MIB) };
    expect(boundResult({ content: [], structuredContent }, undefined).truncated).toBe(true);
  });
});

test("a written limit holds for media, whose base64 never becomes text", () => {
  const shown = textOf(gated({ content: [image], structuredContent: { content: [image] } }, MIB));
  expect([shown.startsWith("[image omitted"), shown.length < 300]).toEqual([true, true]);
});

test.each([`{"file":"`, "data:image/png;base64,"])("text is not cut inside the base64 after %s", (before) => {
  expect(textOf(gated({ content: [text(before + base64)] })).slice(0, 200)).toMatch(`${before}\n[MCP output truncated`);
});

describe("a cut result", () => {
  const words = `START ${"word ".repeat(140_000)}`;
  const starts = (result) => textOf(result).split("START").length - 1;

  test("does not repeat its structured copy", () => {
    expect(starts(gated({ content: [text(words)], structuredContent: { content: words } }))).toBe(1);
  });

  test("shows structured content that the text only sums up", () => {
    expect(starts(gated({ content: [text("2 rows")], structuredContent: [words, words] }))).toBe(2);
  });

  test("does not repeat it for SOBA either, where indentation takes it past the limit", () => {
    const rows = ["START", ...Array(100).fill(1)];
    const result = { content: [text(JSON.stringify(rows))], structuredContent: { rows } };
    const shown = sobaResult("s", result, 600);
    expect([starts(shown), shown.details.mcp.truncated]).toEqual([1, true]);
  });
});

test("SOBA's text holds no base64", () => {
  const shown = sobaResult("s", { content: [image], structuredContent: { content: [image] } }, undefined);
  expect([textOf(shown).length < 300, shown.details.mcp.truncated]).toEqual([true, false]);
});

test("text beside media is masked, and media that holds a credential is left out, not corrupted", () => {
  const leak = { ...image, data: btoa(`${"x".repeat(300)}${TOKEN}`) };
  const { content, structuredContent } = gated({ content: [text(TOKEN), leak, audio], structuredContent: { leak } });
  expect(content.slice(0, 2)).toEqual([text("[REDACTED]"), text("[image omitted: it holds a credential]")]);
  expect([structuredContent.leak.data, content[2].data === base64]).toEqual(["[REDACTED]", true]);
});

test("the guesses that are made in an error's text leave its media alone", () => {
  const lookalike = { ...image, data: `AAA/AKIA${"Q7".repeat(8)}/AAA` };
  const failed = { content: [text(lookalike.data), lookalike], isError: true };
  const { content } = redactAndBound(failed, undefined, (result) => redactor.value(result), known).result;
  expect(content).toEqual([text(expect.stringContaining("[REDACTED]")), lookalike]);
});
