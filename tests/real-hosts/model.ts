/** A scripted model on loopback, in the four dialects that the agents speak. It makes one call in each turn. */
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";

const USAGE = { input_tokens: 1, output_tokens: 1, total_tokens: 2 };

const gemini = {
  tools: (body) => (body.tools ?? []).flatMap(({ functionDeclarations = [] }) => functionDeclarations),
  results: (body) =>
    body.contents.flatMap(({ parts }) => parts).flatMap((part) => part.functionResponse?.response ?? []),
  events: (call) => [
    {
      candidates: [
        {
          content: {
            role: "model",
            parts: [call ? { functionCall: { name: call.name, args: call.args } } : { text: "Done." }],
          },
          finishReason: "STOP",
        },
      ],
    },
  ],
};

const responses = {
  tools: (body) =>
    (body.tools ?? []).flatMap((tool) => tool.tools?.map((each) => ({ ...each, namespace: tool.name })) ?? tool),
  results: (body) => body.input.filter(({ type }) => type === "function_call_output").map(({ output }) => output),
  events: (call) => [
    { type: "response.created", response: { id: "response" } },
    {
      type: "response.output_item.done",
      item: call
        ? {
            type: "function_call",
            call_id: call.id,
            namespace: call.namespace,
            name: call.name,
            arguments: JSON.stringify(call.args),
          }
        : { type: "message", role: "assistant", content: [{ type: "output_text", text: "Done." }] },
    },
    { type: "response.completed", response: { id: "response", usage: USAGE } },
  ],
};

const chat = {
  tools: (body) => (body.tools ?? []).map((tool) => tool.function),
  results: (body) => body.messages.filter(({ role }) => role === "tool").map(({ content }) => content),
  events(call) {
    const wanted = call && {
      index: 0,
      id: call.id,
      type: "function",
      function: { name: call.name, arguments: JSON.stringify(call.args) },
    };
    const delta = call ? { tool_calls: [wanted] } : { content: "Done." };
    return [{ choices: [{ index: 0, delta, finish_reason: call ? "tool_calls" : "stop" }] }];
  },
};

const messages = {
  tools: (body) => body.tools ?? [],
  results: (body) =>
    body.messages
      .flatMap(({ content }) => content)
      .flatMap((block) => (block.type === "tool_result" ? [block.content] : [])),
  events: (call) => [
    {
      type: "message_start",
      message: { id: `message_${call?.id}`, type: "message", role: "assistant", content: [], usage: USAGE },
    },
    {
      type: "content_block_start",
      index: 0,
      content_block: call ? { type: "tool_use", id: call.id, name: call.name, input: {} } : { type: "text", text: "" },
    },
    {
      type: "content_block_delta",
      index: 0,
      delta: call
        ? { type: "input_json_delta", partial_json: JSON.stringify(call.args) }
        : { type: "text_delta", text: "Done." },
    },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: call ? "tool_use" : "end_turn" }, usage: USAGE },
    { type: "message_stop" },
  ],
};

const DIALECTS = {
  "/v1/messages": messages,
  ":streamGenerateContent": gemini,
  "/responses": responses,
  "/chat/completions": chat,
};

/** A step is `[description, args]`: hosts rename tools, so the model picks one by what it says that it does. */
export async function scriptedModel(steps) {
  const model = { url: "", tools: [], results: [] };
  const server = createServer(async (request, response) => {
    const dialect = Object.entries(DIALECTS).find(([path]) => request.url.includes(path))?.[1];
    if (!dialect) return void response.writeHead(404).end();
    const body = JSON.parse(await text(request));
    const tools = dialect.tools(body);
    // A request with no tools is the host's own, such as for a title.
    if (tools.length > 0)
      Object.assign(model, { tools, results: dialect.results(body).map((each) => JSON.stringify(each)) });
    const [description, args = {}] = steps[model.results.length] ?? [];
    const tool = description && tools.find((each) => each.description?.includes(description));
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const event of dialect.events(tool && { ...tool, args, id: `call_${model.results.length}` }))
      response.write(`${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`);
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  model.url = `http://127.0.0.1:${server.address().port}`;
  return model;
}
