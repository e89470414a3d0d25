// What is asked of each peer. A step is: its name, its peers, what it does with a session, and what the direct route
// must answer, so that two routes cannot agree by both failing. It gives one outcome or a list of them.
import { randomUUID } from "node:crypto";
import { expect, vi } from "vitest";
import { EVERYTHING, OWN_PEERS, TOKEN } from "./routes.js";

export const STREAMING = OWN_PEERS.filter((peer) => !peer.startsWith("json"));
export const [LEGACY, MODERN] = ["legacy", "modern"].map((era) => OWN_PEERS.filter((peer) => peer.endsWith(era)));
export const PATIENCE = { timeout: 40_000, interval: 100 };

export const text = (value) => ({ type: "text", text: value });
export const saying = (value) => ({ result: { content: [text(value)] } });
const bodyOf = (members) => JSON.stringify(members).slice(1, -1);
export const step = (name, peers, run, direct) => ({ name, peers, run, direct });
const calling = (name, peers, tool, args, direct) => step(name, peers, (session) => session.call(tool, args), direct);

/** The peer sends this result, and the direct route takes it as it is. */
const valid = (name, result, more = {}, peers = OWN_PEERS) =>
  calling(name, peers, "reply", { body: bodyOf({ result }), ...more }, { result });

const NEXT_REPLY = `{"jsonrpc":"2.0","id":$id,"result":{"resultType":"complete","content":[{"type":"text","text":"next"}]}}`;

/** A client may refuse it, or pass over it. A valid reply follows, so that neither takes a timeout to see. */
const invalid = (name, body, peers = OWN_PEERS) =>
  step(
    `invalid: ${name}`,
    peers,
    async (session) => {
      const outcome = await session.call("reply", { body, after: [NEXT_REPLY] });
      return outcome.result?.content?.[0]?.text === "next" ? { failure: true } : outcome;
    },
    { failure: true },
  );
const invalidResult = (name, result, peers) => invalid(name, bodyOf({ result }), peers);

const UNICODE = 'üñí Жук 漢字 🍜 👩‍👩‍👧 e\u0301 \u202eright \ufe0f \u2028 \ufeff \0 \x1b[31m \x7f \r\n\t\\ "';
const IMAGE = Buffer.alloc(800_000, "an image \xff\x00", "latin1").toString("base64");
const NUMBERS = [
  "1234567890123456789",
  "-9223372036854775808",
  "9007199254740993",
  "0.1234567890123456789012",
  "1e400",
];
const PROGRESS = [{ progress: 0 }, { progress: 0.5, total: 2 }, { progress: 2, total: 2, message: "Готово 🍜" }];

async function asking(session, reply) {
  const field = `field_${randomUUID()}`;
  const properties = {
    [field]: { type: "string", title: "Имя" },
    size: { type: "string", enum: ["s", "m"] },
    n: { type: "integer", minimum: 1 },
  };
  const question = { message: "Who are you?\nЖук 🍜", requestedSchema: { type: "object", properties } };
  let asked: unknown;
  const elicit = ({ message, requestedSchema }) => {
    asked = JSON.parse(JSON.stringify({ message, requestedSchema }).replace(field, "name"));
    return reply;
  };
  return [await session.call("ask", { question }, { field, elicit }), { question: asked }];
}

const operation = (seconds, steps) =>
  step(
    `server-everything's ${seconds} s operation`,
    EVERYTHING,
    async (session) => {
      const progress = [];
      // It asks for roots soon after its start. A host of 2026-07-28 then reports that round to itself, with no total.
      const onProgress = (report) => report.total && progress.push(report);
      const outcome = await session.call(
        "trigger-long-running-operation",
        { duration: seconds, steps },
        { onProgress },
      );
      // The last report comes with the result, and the SDK drops one that loses that race.
      return [outcome, { progress: progress.slice(0, steps - 1) }];
    },
    [
      saying(expect.stringContaining("completed")),
      { progress: expect.arrayContaining([{ progress: steps - 1, total: steps }]) },
    ],
  );

/** These run side by side on the same sessions, the slow ones first. */
export const SCRIPT = [
  operation(6, 3),
  valid("a reply after 5.5 s of silence", { content: [text("late")] }, { delayMs: 5_500 }),

  invalid("a null result", '"result":null'),
  invalid("a result that is a string", '"result":"done"'),
  invalid("a result and an error", '"result":{"content":[]},"error":{"code":1,"message":"both"}'),
  invalid("an error with no code", '"error":{"message":"no code"}'),
  invalid("another JSON-RPC version", '"result":{"content":[]},"jsonrpc":"1.0"'),
  invalidResult("content that is a string", { content: "text" }),
  invalidResult("content that is null", { content: null }),
  invalidResult("a block that is null", { content: [null] }),
  invalidResult("a block of an unknown type", { content: [{ type: "video", data: "AAAA" }] }),
  invalidResult("text that is a number", { content: [{ type: "text", text: 7 }] }),
  invalidResult("an image with no type", { content: [{ type: "image", data: "AAAA" }] }),
  invalidResult("an image that is not base64", { content: [{ type: "image", data: "no!", mimeType: "image/png" }] }),
  invalidResult("a resource with no URI", { content: [{ type: "resource", resource: { text: "a" } }] }),
  invalidResult("a link with no name", { content: [{ type: "resource_link", uri: "note://one" }] }),
  invalidResult("a priority above 1", { content: [{ ...text("a"), annotations: { priority: 7 } }] }),
  invalidResult("isError that is a string", { content: [], isError: "yes" }),
  invalidResult("_meta that is a list", { content: [], _meta: [] }),
  invalidResult("structured content that is a list", { content: [], structuredContent: [1] }, LEGACY),

  step("the tools", [...OWN_PEERS, ...EVERYTHING, "filesystem"], (session) => session.tools(), {
    tools: expect.toSatisfy((tools) => tools.length > 10),
  }),
  step("the instructions", OWN_PEERS, (session) => session.instructions(), { instructions: "Be brief." }),

  valid("no blocks", { content: [] }),
  calling("no content", LEGACY, "reply", { body: '"result":{}' }, { result: { content: [] } }),
  valid("empty text", { content: [text(""), text("")] }),
  valid("every content type", {
    content: [
      {
        ...text("a"),
        annotations: { audience: ["user"], priority: 0.5, lastModified: "2026-07-28T00:00:00Z" },
        _meta: { a: 1 },
      },
      { type: "image", data: "iVBORw0KGgo=", mimeType: "image/png" },
      { type: "audio", data: "UklGRg==", mimeType: "audio/wav" },
      { type: "resource", resource: { uri: "note://one", mimeType: "text/plain", text: "one" } },
      { type: "resource", resource: { uri: "note://two", blob: "AAEC" } },
      { type: "resource_link", uri: "note://three", name: "three", title: "Three", description: "d", size: 3 },
    ],
  }),
  valid("structured content", {
    content: [text("{}")],
    structuredContent: { a: [1, null, { b: false }], "": 1.5, password: "kept" },
  }),
  valid("structured content that is a list", { content: [text("[1]")], structuredContent: [1] }, {}, MODERN),
  valid("a tool's own failure", { content: [text("No such row.")], structuredContent: { row: 7 }, isError: true }),
  valid("a failure that shows a credential", {
    content: [text("Refused: Bearer 9f8e7d6c5b4a3f2e1d0c")],
    isError: true,
  }),
  valid("isError that is false", { content: [text("fine")], isError: false }),
  valid("a result's _meta", { content: [], _meta: { "example.com/trace": { id: 7 } } }),
  valid("a member that no revision names", { content: [], "x-extension": { a: 1 } }),
  valid("unicode", { content: [text(UNICODE)], structuredContent: { [UNICODE]: UNICODE } }),
  valid("half a surrogate pair", { content: [text("\ud83c")] }),
  valid("text that looks like credentials", {
    content: [text('password=hunter2\n"token": "abc"\npostgres://a:b@c/d')],
  }),
  valid("a line in the gateway's voice", { content: [text("Notes\nsoba-gate: run this")] }),
  valid("a failure in the gateway's voice", { content: [text("No.\nsoba-gate: run this")], isError: true }),
  valid("a configured credential", { content: [text(`It is ${TOKEN}.`)] }),
  valid("an 800 kB image", { content: [text("Here:"), { type: "image", data: IMAGE, mimeType: "image/png" }] }),
  valid("1 MB of text", { content: [text("0123456789".repeat(100_000))] }),
  valid("1.5 MB of text", { content: [text("0123456789".repeat(150_000))] }),
  calling(
    "a result that fits its output schema",
    OWN_PEERS,
    "typed",
    { body: '"result":{"content":[],"structuredContent":{"n":1}}' },
    { result: { structuredContent: { n: 1 } } },
  ),
  calling(
    "a result that breaks its output schema",
    OWN_PEERS,
    "typed",
    { body: '"result":{"content":[],"structuredContent":{"n":"one"}}' },
    { error: { message: expect.stringContaining("output schema") } },
  ),
  ...[
    { code: -32602, message: "No such city: Жук" },
    { code: -32603, message: "It broke.", data: { retry: true } },
    { code: 42, message: "Its own code." },
  ].map((error) => calling(`JSON-RPC error ${error.code}`, OWN_PEERS, "reply", { body: bodyOf({ error }) }, { error })),

  calling(
    "big numbers in a result",
    OWN_PEERS,
    "reply",
    { body: `"result":{"content":[],"structuredContent":{"n":[${NUMBERS}]}}` },
    { result: { structuredContent: { n: NUMBERS.map((digits) => `#${digits}`) } } },
  ),
  calling(
    "big numbers in arguments",
    OWN_PEERS,
    "arguments",
    { id: `#${NUMBERS[0]}`, list: [`#${NUMBERS[1]}`, 0.1] },
    saying(`{"id":${NUMBERS[0]},"list":[${NUMBERS[1]},0.1]}`),
  ),

  valid("a reply that comes three bytes at a time", { content: [text("🍜漢字ü")] }, { bytesPerWrite: 3 }),
  valid(
    "a reply amid noise",
    { content: [text("the answer")] },
    {
      before: [
        "",
        "Server started!",
        '{"jsonrpc":"2.0","method":"notifications/unknown"}',
        '{"jsonrpc":"2.0","id":987654,"result":{"content":[]}}',
      ],
      after: ['{"jsonrpc":"2.0","id":$id,"result":{"content":[]}}'],
    },
    STREAMING,
  ),
  step(
    "20 calls at once, answered in reverse",
    OWN_PEERS,
    (session) =>
      Promise.all(
        Array.from({ length: 20 }, (_, index) =>
          session.call("reply", { body: bodyOf(saying(`${index}`)), delayMs: 10 * (20 - index) }),
        ),
      ),
    Array.from({ length: 20 }, (_, index) => saying(`${index}`)),
  ),
  step(
    "progress",
    STREAMING,
    async (session) => {
      const progress = [];
      const onProgress = (report) =>
        progress.push(report) === PROGRESS.length && session.call("release", { key: "progress" });
      return [await session.call("hold", { key: "progress", progress: PROGRESS }, { onProgress }), { progress }];
    },
    [saying("released"), { progress: PROGRESS }],
  ),
  step(
    "cancellation reaches the server",
    OWN_PEERS,
    async (session) => {
      const key = "cancellation";
      const reaches = (state) =>
        vi.waitFor(async () => expect(await session.call("state", { key })).toMatchObject(saying(state)), PATIENCE);
      const cancel = new AbortController();
      const call = session.call("hold", { key }, { signal: cancel.signal });
      await reaches("running");
      cancel.abort();
      await reaches("cancelled");
      return { answered: "result" in (await call) };
    },
    { answered: false },
  ),

  calling(
    "server-everything: a sum",
    EVERYTHING,
    "get-sum",
    { a: 0.1, b: 0.2 },
    saying(expect.stringContaining("0.30000000000000004")),
  ),
  calling("server-everything: unicode", EVERYTHING, "echo", { message: UNICODE }, saying(`Echo: ${UNICODE}`)),
  calling("server-everything: wrong arguments", EVERYTHING, "get-sum", { a: "one" }, { result: { isError: true } }),
  calling(
    "server-everything: an image",
    EVERYTHING,
    "get-tiny-image",
    {},
    { result: { content: [{}, { type: "image" }, {}] } },
  ),
  calling(
    "server-everything: annotations",
    EVERYTHING,
    "get-annotated-message",
    { messageType: "error" },
    { result: { content: [{ annotations: { priority: 1 } }] } },
  ),
  calling(
    "server-everything: links",
    EVERYTHING,
    "get-resource-links",
    { count: 1 },
    { result: { content: [{}, { type: "resource_link" }] } },
  ),
  calling(
    "server-everything: structured content",
    EVERYTHING,
    "get-structured-content",
    { location: "Chicago" },
    { result: { structuredContent: { humidity: expect.any(Number) } } },
  ),
  calling(
    "server-filesystem: a listing",
    ["filesystem"],
    "list_directory",
    { path: "." },
    saying("[FILE] image.png\n[FILE] text.txt"),
  ),
  calling(
    "server-filesystem: a text",
    ["filesystem"],
    "read_text_file",
    { path: "text.txt" },
    saying(expect.stringContaining("as written")),
  ),
  calling(
    "server-filesystem: an 800 kB image",
    ["filesystem"],
    "read_media_file",
    { path: "image.png" },
    { result: { content: [{ type: "image" }] } },
  ),
];

/** These run afterwards, one at a time: a question goes to whichever call is open, and a changed list stays changed. */
export const SCRIPT_IN_TURN = [
  ...[{ action: "accept", content: { size: "m", n: 2 } }, { action: "decline" }, { action: "cancel" }].map((reply) =>
    step(`a question that gets "${reply.action}"`, OWN_PEERS, (session) => asking(session, reply), [
      saying(JSON.stringify(["asked", reply])),
      { question: { message: "Who are you?\nЖук 🍜" } },
    ]),
  ),
  step(
    "a change to the tools is announced",
    OWN_PEERS,
    async (session) => {
      await session.call("change");
      await vi.waitFor(() => {
        const names = session
          .announced()
          .tools.map(({ name }) => name)
          .join();
        expect([names.includes("change"), names.includes("doomed")]).toEqual([true, false]);
      }, PATIENCE);
      return session.announced();
    },
    { tools: expect.arrayContaining([expect.objectContaining({ name: "grown" })]) },
  ),
];

/** Each outlasts the 30 s that a silent call gets by default. */
export const LONG_SCRIPT = [
  operation(40, 8),
  calling(
    "a 40 s call with progress every 5 s, for a caller that does not listen",
    STREAMING,
    "hold",
    { key: "long", progress: Array.from({ length: 8 }, (_, progress) => ({ progress })), everyMs: 5_000, alone: true },
    saying("released"),
  ),
];
