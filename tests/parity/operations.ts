// The steps for everything but a plain tool call. `script.ts` says what a step is.
import { expect, vi } from "vitest";
import { EVERYTHING, OWN_PEERS, TOKEN } from "./routes.js";
import { LEGACY, PATIENCE, STREAMING, saying, step, text } from "./script.js";

const noteOf = (peer, name = "one") => `note://${peer}/${name}`;
const requesting = (name, method, params, direct, peers = OWN_PEERS) =>
  step(name, peers, (session, peer) => session.request(method, params(peer)), direct);
const listing = (kind, first) =>
  step(`the ${kind}`, OWN_PEERS, (session) => session.list(kind), {
    [kind]: expect.arrayContaining([expect.objectContaining(first)]),
  });
const hearing = (session, method, word) =>
  vi.waitFor(() => {
    const heard = session.heard().find((each) => each.method === method && JSON.stringify(each).includes(word));
    expect(heard).toBeDefined();
    return { heard };
  }, PATIENCE);

export const OPERATIONS = [
  listing("resourceTemplates", { name: "notes" }),
  listing("prompts", { name: "greet", title: "Greet" }),
  requesting("a listed resource", "resources/read", (peer) => ({ uri: noteOf(peer) }), {
    result: { contents: [{ text: "Жук" }, { blob: "AAEC" }] },
  }),
  requesting("a resource from a template", "resources/read", (peer) => ({ uri: noteOf(peer, "by-id/7") }), {
    result: { contents: [{}, {}] },
  }),
  requesting("a missing resource", "resources/read", (peer) => ({ uri: noteOf(peer, "by-id/missing") }), {
    error: { data: { uri: expect.any(String) } },
  }),
  requesting("a prompt", "prompts/get", () => ({ name: "greet", arguments: { who: "Жук" } }), {
    result: { messages: [{ content: text("Hello, Жук") }, { role: "assistant" }] },
  }),
  ...["prompt", "resource"].map((kind) =>
    requesting(
      `completion for a ${kind}`,
      "completion/complete",
      (peer) => ({
        ref: { type: `ref/${kind}`, ...(kind === "prompt" ? { name: "greet" } : { uri: noteOf(peer, "by-id/{id}") }) },
        argument: { name: "who", value: "Ж" },
        context: { arguments: { other: "x" } },
      }),
      { result: { completion: { total: 1 } } },
    ),
  ),
  step(
    "a link can be read",
    [...OWN_PEERS, ...EVERYTHING],
    async (session, peer) => {
      const { result } = await session.call(
        ...(EVERYTHING.includes(peer) ? ["get-resource-links", { count: 1 }] : ["link"]),
      );
      const read = await session.request("resources/read", { uri: result.content.at(-1).uri });
      return { found: read.result?.contents.length > 0 };
    },
    { found: true },
  ),
  step(
    "a request's _meta",
    OWN_PEERS,
    (session) =>
      session.call("meta", {}, { meta: { traceparent: "00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01" } }),
    saying(expect.stringContaining("00f067aa0ba902b7")),
  ),
  step("a server's ping", LEGACY, (session) => session.call("ask", { method: "ping" }), saying('["asked",{}]')),
  step(
    "a subscription",
    OWN_PEERS,
    async (session, peer) => {
      const uri = noteOf(peer);
      const isSubscribed = (state) =>
        vi.waitFor(async () => expect(await session.call("touch", { uri })).toMatchObject(saying(state)), PATIENCE);
      const end = await session.subscribe(uri);
      await isSubscribed("true");
      const update = await hearing(session, "notifications/resources/updated", uri);
      await end();
      await isSubscribed("false");
      return update;
    },
    { heard: { params: { uri: expect.any(String) } } },
  ),
  step(
    "a log message",
    STREAMING,
    async (session, peer) => {
      await session.call("log", { data: { from: peer, text: `It is ${TOKEN}.` } }, { logLevel: "info" });
      return hearing(session, "notifications/message", peer);
    },
    { heard: { params: { level: "warning", logger: "own" } } },
  ),
  step("a tool that must be a task", LEGACY, (session) => session.call("slow"), saying("The task is done.")),
  {
    ...step(
      "a task, from start to end",
      LEGACY,
      async (session) => {
        const created = await session.request("tools/call", { name: "slow", arguments: {}, task: { ttl: 1_000 } });
        const { taskId } = created.result.task;
        const others = ["get", "result", "cancel"].map((verb) => session.request(`tasks/${verb}`, { taskId }));
        const { heard } = await hearing(session, "notifications/tasks/status", taskId);
        return [
          created,
          ...(await Promise.all(others)),
          { result: heard.params },
          { listed: await session.listsTask(taskId) },
        ];
      },
      [{}, { result: { status: "completed" } }, saying("The task is done."), {}, {}, { listed: true }],
    ),
    routes: ["serve, legacy host"],
  },
];

const SAMPLING = { messages: [{ role: "user", content: text("Жук?") }], maxTokens: 50, includeContext: "allServers" };
const LINK = {
  mode: "url",
  message: "Log in.",
  url: "https://example.com/login?token=abcdef123456",
  elicitationId: "one",
};

export const OPERATIONS_IN_TURN = [
  // Not amid the large replies: `serve` leaves a slow server out of this list.
  listing("resources", { name: "two" }),
  step(
    "sampling",
    OWN_PEERS,
    async (session) => {
      const { result } = await session.call("ask", { method: "sampling/createMessage", question: SAMPLING });
      return [JSON.parse(result.content[0].text)[1], { sampling: session.asked().sampling }];
    },
    [{ model: "scripted" }, { sampling: SAMPLING }],
  ),
  step(
    "roots",
    OWN_PEERS,
    async (session) => {
      await session.rootsChanged();
      const { result } = await session.call("ask", { method: "roots/list" });
      return JSON.parse(result.content[0].text.replace(/file:[^"]*project-\d/, "project"))[1];
    },
    { roots: [{ uri: "project/files", name: "Files" }] },
  ),
  step(
    "a link for the user",
    OWN_PEERS,
    async (session) => [await session.call("ask", { question: LINK }), { question: session.asked().link }],
    [saying('["asked",{"action":"accept"}]'), { question: { url: LINK.url } }],
  ),
  {
    ...step(
      "an error that asks for a link, and its completion",
      ["stdio_legacy"],
      async (session) => {
        const error = {
          code: -32042,
          message: "Log in first.",
          data: { elicitations: [{ ...LINK, elicitationId: "two" }] },
        };
        const done = { jsonrpc: "2.0", method: "notifications/elicitation/complete", params: { elicitationId: "two" } };
        const outcome = await session.call("reply", { body: JSON.stringify({ error }).slice(1, -1) });
        const [question] = outcome.error.data.elicitations;
        await session.call("reply", { body: '"result":{}', before: [JSON.stringify(done)] });
        return [{ code: outcome.error.code, question }, await hearing(session, done.method, "two")];
      },
      [{ code: -32042 }, {}],
    ),
    routes: ["library", "serve, legacy host"],
  },
];
