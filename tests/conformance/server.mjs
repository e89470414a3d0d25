// A stdio server of either era with what the suite's server scenarios ask for. It is written by hand, from their text.
import { createHmac, randomBytes } from "node:crypto";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const META = "io.modelcontextprotocol/";
const INFO = { name: "fixture", version: "1" };
const CAPABILITIES = {
  tools: { listChanged: true },
  prompts: { listChanged: true },
  resources: { subscribe: true },
  completions: {},
  logging: {},
};
const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";
const IMAGE = { type: "image", data: PIXEL, mimeType: "image/png" };

const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const fail = (code, message, data) => Promise.reject({ code, message, data });
const text = (value) => ({ type: "text", text: value });
const say = (value) => ({ content: [text(value)] });
const embedded = (uri) => ({ type: "resource", resource: { uri, mimeType: "text/plain", text: "Embedded." } });
const fromUser = (...blocks) => ({ messages: blocks.map((content) => ({ role: "user", content })) });

const form = (properties, message = "Fill this in.") => ({
  method: "elicitation/create",
  params: { message, requestedSchema: { type: "object", properties } },
});
const sampling = (prompt) => ({
  method: "sampling/createMessage",
  params: { messages: [{ role: "user", content: text(prompt) }], maxTokens: 100 },
});
const NAME = form({ name: { type: "string" } });
const ROOTS = { method: "roots/list", params: {} };

const answers = new Map();
/** Before 2026-07-28: a request of the server's own. */
async function asked(request) {
  const id = `ask-${answers.size}`;
  send({ id, ...request });
  return say(`Answered: ${JSON.stringify(await new Promise((resolve) => answers.set(id, resolve)))}`);
}

const KEY = randomBytes(16);
const stateOf = (round) => `${round}.${createHmac("sha256", KEY).update(String(round)).digest("hex")}`;
/** Since then: each of `rounds` is asked until it is answered, and then comes `done`. */
const inRounds =
  (rounds, done = say("state-ok")) =>
  ({ requestState = stateOf(0), inputResponses }) => {
    let round = Number.parseInt(requestState, 10);
    if (requestState !== stateOf(round)) return fail(-32602, "The state was changed.");
    if (Object.keys(rounds[round]).every((key) => inputResponses?.[key] instanceof Object)) round++;
    return rounds[round]
      ? { resultType: "input_required", inputRequests: rounds[round], requestState: stateOf(round) }
      : done;
  };

async function thrice(report) {
  for (const step of [0, 50, 100]) {
    report(step);
    await sleep(50);
  }
  return say("Done.");
}

const logging = ({ _meta }) =>
  thrice((step) => {
    if (!_meta?.[`${META}protocolVersion`] || _meta[`${META}logLevel`])
      send({ method: "notifications/message", params: { level: "info", data: `At ${step}` } });
  });

const streams = new Map();
function toggle(list, kind) {
  if (list.spare) delete list.spare;
  else list.spare = () => say("Spare.");
  for (const [id, filter] of streams) {
    const params = { _meta: { [`${META}subscriptionId`]: id } };
    if (filter[`${kind}ListChanged`]) send({ method: `notifications/${kind}/list_changed`, params });
  }
  return say("Changed.");
}

const titled = ["a", "b"].map((value) => ({ const: value, title: value.toUpperCase() }));
const tools = {
  test_simple_text: () => say("Some text."),
  test_image_content: () => ({ content: [IMAGE] }),
  test_audio_content: () => ({ content: [{ type: "audio", data: "UklGRgQAAABXQVZF", mimeType: "audio/wav" }] }),
  test_embedded_resource: () => ({ content: [embedded("test://embedded-resource")] }),
  test_multiple_content_types: () => ({ content: [text("Three kinds:"), IMAGE, embedded("test://mixed")] }),
  test_error_handling: () => ({ ...say("It failed, as it should."), isError: true }),
  test_tool_with_logging: logging,
  test_logging_tool: logging,
  test_tool_with_progress: ({ _meta: { progressToken } = {} }) =>
    thrice((progress) => {
      if (progressToken !== undefined)
        send({ method: "notifications/progress", params: { progressToken, progress, total: 100 } });
    }),
  test_sampling: ({ arguments: { prompt } }) => asked(sampling(prompt)),
  test_elicitation: ({ arguments: { message } }) =>
    asked(form({ username: { type: "string" }, email: { type: "string" } }, message)),
  test_elicitation_sep1034_defaults: () =>
    asked(
      form({
        name: { type: "string", default: "John Doe" },
        age: { type: "integer", default: 30 },
        score: { type: "number", default: 95.5 },
        status: { type: "string", enum: ["active", "inactive", "pending"], default: "active" },
        verified: { type: "boolean", default: true },
      }),
    ),
  test_elicitation_sep1330_enums: () =>
    asked(
      form({
        untitledSingle: { type: "string", enum: ["a", "b"] },
        titledSingle: { type: "string", oneOf: titled },
        legacyEnum: { type: "string", enum: ["a", "b"], enumNames: ["A", "B"] },
        untitledMulti: { type: "array", items: { type: "string", enum: ["a", "b"] } },
        titledMulti: { type: "array", items: { anyOf: titled } },
      }),
    ),
  test_streaming_elicitation: inRounds([{ user_name: NAME }]),
  test_input_required_result_elicitation: inRounds([{ user_name: NAME }]),
  test_input_required_result_sampling: inRounds([{ capital_question: sampling("Name a capital.") }]),
  test_input_required_result_list_roots: inRounds([{ client_roots: ROOTS }]),
  test_input_required_result_request_state: inRounds([{ confirm: form({ ok: { type: "boolean" } }) }]),
  test_input_required_result_tampered_state: inRounds([{ confirm: form({ ok: { type: "boolean" } }) }]),
  test_input_required_result_multiple_inputs: inRounds([{ user_name: NAME, greeting: sampling("Hi."), roots: ROOTS }]),
  test_input_required_result_multi_round: inRounds([{ step1: NAME }, { step2: form({ color: { type: "string" } }) }]),
  test_input_required_result_capabilities(params) {
    const able = params._meta[`${META}clientCapabilities`];
    return inRounds([{ ...(able.elicitation && { NAME }), ...(able.sampling && { hi: sampling("Hi.") }) }])(params);
  },
  test_missing_capability: ({ _meta }) =>
    _meta[`${META}clientCapabilities`].sampling
      ? say("It is there.")
      : fail(-32021, "This needs sampling.", { requiredCapabilities: { sampling: {} } }),
  test_trigger_tool_change: () => toggle(tools, "tools"),
  test_trigger_prompt_change: () => toggle(prompts, "prompts"),
  spare: () => say("Spare."),
};

const prompts = {
  test_simple_prompt: () => fromUser(text("A prompt.")),
  test_prompt_with_arguments: ({ arguments: { arg1, arg2 } }) => fromUser(text(`With ${arg1} and ${arg2}.`)),
  test_prompt_with_embedded_resource: ({ arguments: args }) => fromUser(embedded(args.resourceUri), text("Read it.")),
  test_prompt_with_image: () => fromUser(IMAGE, text("Look at it.")),
  test_input_required_result_prompt: inRounds(
    [{ user_context: form({ context: { type: "string" } }) }],
    fromUser(text("Hi.")),
  ),
  spare: () => fromUser(text("Spare.")),
};

const RESOURCES = {
  "test://static-text": { mimeType: "text/plain", text: "Some text." },
  "test://static-binary": { mimeType: "image/png", blob: PIXEL },
  "test://watched-resource": { mimeType: "text/plain", text: "Watched." },
};

const described = (names, more) =>
  Object.keys(names).map((name) => ({ name, description: `For ${name}.`, ...more?.(name) }));
const BOTH = {
  "tools/list": () => ({ tools: described(tools, () => ({ inputSchema: { type: "object" } })) }),
  "tools/call": (params) => tools[params.name]?.(params) ?? fail(-32602, "No such tool."),
  "prompts/list": () => ({ prompts: described(prompts) }),
  "prompts/get": (params) => prompts[params.name]?.(params) ?? fail(-32602, "No such prompt."),
  "resources/list": () => ({ resources: described(RESOURCES, (uri) => ({ uri })) }),
  "resources/templates/list": () => ({
    resourceTemplates: [{ name: "data", uriTemplate: "test://template/{id}/data" }],
  }),
  "resources/read"({ uri }) {
    const id = /^test:\/\/template\/(.+)\/data$/.exec(uri)?.[1];
    const body = id ? { mimeType: "application/json", text: JSON.stringify({ id }) } : RESOURCES[uri];
    return body ? { contents: [{ uri, ...body }] } : fail(-32602, "No such resource.", { uri });
  },
  "completion/complete": ({ argument }) => ({ completion: { values: [`${argument.value}ty`], hasMore: false } }),
};
const LEGACY = {
  ...BOTH,
  ...Object.fromEntries(
    ["ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"].map((method) => [method, () => ({})]),
  ),
  initialize: () => ({ protocolVersion: "2025-11-25", capabilities: CAPABILITIES, serverInfo: INFO }),
};
const MODERN = {
  ...BOTH,
  "server/discover": () => ({ supportedVersions: ["2026-07-28"], capabilities: CAPABILITIES }),
  "subscriptions/listen"({ notifications }, id) {
    streams.set(id, notifications);
    const params = { notifications, _meta: { [`${META}subscriptionId`]: id } };
    send({ method: "notifications/subscriptions/acknowledged", params });
    return new Promise(() => {});
  },
};

const modern = process.argv[2] === "2026-07-28";
createInterface({ input: process.stdin })
  .on("line", async (line) => {
    const { id, method, params = {}, result, error } = JSON.parse(line);
    if (method === undefined) return answers.get(id)?.(result ?? error);
    if (id === undefined) return streams.delete(params.requestId);
    try {
      const answer = await ((modern ? MODERN : LEGACY)[method]?.(params, id) ?? fail(-32601, "Method not found"));
      const cached = /(list|read|discover)$/.test(method) && { ttlMs: 0, cacheScope: "private" };
      const envelope = modern && { resultType: "complete", _meta: { [`${META}serverInfo`]: INFO }, ...cached };
      send({ id, result: { ...envelope, ...answer } });
    } catch (error) {
      send({ id, error });
    }
  })
  .on("close", () => process.exit());
