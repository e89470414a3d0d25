// Every intended difference, as docs/protocol.md lists them. A row turns an outcome of the direct route into what
// a gated route must give. It gives undefined where it does not apply. A fault never belongs here.
import { expect } from "vitest";
import { gatedName, TOKEN } from "./routes.js";

const BUDGET = 1_048_576;

const eachTool = ({ tools }, change) => tools && { tools: tools.map(change) };
const gateSays = (text) => ({
  result: { content: [{ type: "text", text: expect.stringMatching(text) }], isError: true },
});
const withText = ({ result }, change) =>
  result?.content && {
    result: {
      ...result,
      content: result.content.map((block) => (block.type === "text" ? { ...block, text: change(block.text) } : block)),
    },
  };

export const DIFFERENCES = {
  "New and changed definitions": ({ tools }) => tools && { tools: tools.filter(({ name }) => name !== "grown") },

  Names({ tools, prompts }, { peer }) {
    const named = (each) => ({ ...each, name: gatedName(`mcp_${peer}_`, each.name) });
    return tools ? { tools: tools.map(named) } : prompts && { prompts: prompts.map(named) };
  },

  URIs({ result }, { peer, served }) {
    const shown = (each) => ({ ...each, uri: expect.toBeOneOf([each.uri, `soba-gate://${peer}/${each.uri}`]) });
    const inBlock = (block) =>
      block.resource ? { ...block, resource: shown(block.resource) } : block.uri ? shown(block) : block;
    return served && result?.content && { result: { ...result, content: result.content.map(inBlock) } };
  },

  Instructions: ({ instructions }, { peer, served }) =>
    instructions && {
      instructions: served ? expect.stringContaining(`From the server "${peer}":\n${instructions}`) : undefined,
    },

  Tasks(outcome, { peer, route }) {
    if (route !== "serve, legacy host") return eachTool(outcome, ({ execution, ...tool }) => tool);
    const json = JSON.stringify(outcome);
    return json.includes('"taskId":"kept"') && JSON.parse(json.replace('"taskId":"', `$&${peer}:`));
  },

  Roots: ({ roots }, { peer }) => roots && !peer.startsWith("stdio") && { roots: [] },

  Sampling: ({ sampling }) => sampling && { sampling: { ...sampling, includeContext: undefined } },

  Apps({ result }) {
    const confined = (each) => (each._meta?.ui ? { ...each, _meta: { ui: { csp: { connectDomains: [] } } } } : each);
    return result?.contents && { result: { ...result, contents: result.contents.map(confined) } };
  },

  "Log messages"({ heard }, { peer, served }) {
    if (heard?.method !== "notifications/message") return undefined;
    const params = JSON.parse(JSON.stringify(heard.params).replace(TOKEN, "[REDACTED]"));
    return { heard: { ...heard, params: { ...params, ...(served && { logger: `${peer}/${params.logger}` }) } } };
  },

  "Cache hints"({ result }, { route }) {
    const { ttlMs, cacheScope, ...rest } = result ?? {};
    return (
      rest.contents && {
        result: { ...rest, ...(route === "serve, modern host" && { ttlMs: 0, cacheScope: "private" }) },
      }
    );
  },

  "Output schemas": ({ error }, { served }) =>
    !served && error?.message.includes("output schema") && { result: { content: [], structuredContent: { n: "one" } } },

  "Structured content for an older agent": ({ result }, { route }) =>
    route === "serve, legacy host" &&
    Array.isArray(result?.structuredContent) && {
      result: { ...result, structuredContent: { result: result.structuredContent } },
    },

  Credentials: (outcome) =>
    withText(outcome, (text) => {
      const known = text.replaceAll(TOKEN, "[REDACTED]");
      return outcome.result.isError ? known.replace(/(?<=Bearer )\w+/, "[REDACTED]") : known;
    }),

  "A line that starts with `soba-gate:`"({ result }) {
    if (!/^soba-gate:/m.test(result?.content?.[0]?.text)) return undefined;
    if (result.isError) return withText({ result }, (text) => text.replace(/^soba-gate:/m, "[from the server] $&"));
    const note = { type: "text", text: expect.stringMatching(/^soba-gate: /) };
    return { result: { ...result, content: [...result.content, note] } };
  },

  "Long text"({ result }) {
    const text = result?.content?.[0]?.text;
    if (!(text?.length > BUDGET)) return undefined;
    const marker = `\n[MCP output truncated to ${BUDGET} bytes from ${text.length} bytes]`;
    const content = [{ type: "text", text: text.slice(0, BUDGET - marker.length) + marker }];
    return { result: { content, _meta: { "soba-gate/originalBytes": text.length } } };
  },

  "Invalid replies"({ failure }, { served }) {
    const code = expect.toBeOneOf(["protocol_error", "server_error", "stream_ended", "malformed_sse"]);
    const refused = served
      ? { result: expect.objectContaining(gateSays(/^soba-gate: The /).result) }
      : { thrown: expect.objectContaining({ code }) };
    return failure && expect.toBeOneOf([{ failure }, { error: expect.anything() }, refused]);
  },

  "A server's questions": ({ question, ...rest }, { peer, served }) =>
    question &&
    served && {
      ...rest,
      question: {
        ...question,
        message: `The server "${peer}" asks this, and gets your answer. It is not a soba-gate permission prompt.\n${question.message.replace(/^/gm, "> ")}`,
      },
    },

  "The server's identity"({ result }, { route }) {
    if (!result) return undefined;
    const key = "io.modelcontextprotocol/serverInfo";
    const { _meta: { [key]: _server, ...others } = {}, ...rest } = result;
    const _meta = {
      ...others,
      ...(route === "serve, modern host" && { [key]: expect.objectContaining({ name: "soba-gate" }) }),
    };
    return { result: { ...rest, ...(Object.keys(_meta).length > 0 && { _meta }) } };
  },
};
