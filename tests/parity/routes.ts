// The peers, and the four routes to each. Every route has its own project, state and copy of each server.
import { execFile, fork } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { Client, LOG_LEVEL_META_KEY, ProtocolError } from "@modelcontextprotocol/client";
import { GateError, openGateway } from "../../src/index.js";
import { writeFiles } from "../support/scratch.js";
import { CLI, REPOSITORY } from "../support/world.js";
import { fromLibrary, httpTransport, stdioTransport, toLibrary } from "./exact.js";
import { httpPeers } from "./peer.mjs";

export const TOKEN = "made-up-token-7Hq2xK9pL4mZ8vB1";
/** The script sends each peer the token to say back, and only a server that holds it may be sent it. */
const holdingToken = (entry) => (entry.url ? { ...entry, headers: { "X-Token": "${ENV:TOKEN}" } } : entry);

const published = (name) => join(REPOSITORY, `node_modules/@modelcontextprotocol/server-${name}/dist/index.js`);

export const OWN_PEERS = ["stdio", "json", "sse"].flatMap((framing) => [`${framing}_legacy`, `${framing}_modern`]);
export const EVERYTHING = ["everything_stdio", "everything_http"];
export const GATED_ROUTES = ["library", "serve, legacy host", "serve, modern host"];

/** A route gives a session for each peer. A session's methods resolve with what happened, and never reject. */
export async function openRoutes(peers) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "soba-gate-parity-")));
  const closing = [() => rmSync(root, { recursive: true, force: true, maxRetries: 3 })];
  const onClose = (close) => closing.unshift(close);
  const entryOf = await startPeers(peers, onClose);

  async function place(index) {
    const cwd = join(root, `project-${index}`);
    const servers = Object.fromEntries(
      peers.map((peer) => [peer, { ...holdingToken(entryOf(peer, index)), permissions: { sampling: "allow" } }]),
    );
    const env = {
      PATH: `${dirname(process.execPath)}:/usr/bin:/bin`,
      HOME: join(root, "home"),
      SOBA_GATE_HOME: `${cwd}-state`,
      TOKEN,
    };
    writeFiles(cwd, {
      ".soba/mcp.json": JSON.stringify({ flows: "off", servers }),
      "peer.mjs": readFileSync(new URL("peer.mjs", import.meta.url)),
      "files/text.txt": 'image: postgres:16\r\npassword = "as written"\n\tüñí 🍜\n',
      "files/image.png": Buffer.alloc(800_000, "\x89PNG\x00\xff", "latin1"),
    });
    const cli = (...args) => promisify(execFile)(process.execPath, [CLI, ...args], { cwd, env });
    await cli("approve", "--yes", "--no-start");
    return { cwd, env, servers, cli, onClose };
  }

  const opening = [direct, library, (at) => served(at, "legacy"), (at) => served(at, "modern")];
  const places = await Promise.all(opening.map((_, index) => place(index)));
  const sessions = await Promise.all(opening.map((open, index) => open(places[index])));
  return {
    sessions: Object.fromEntries(["direct", ...GATED_ROUTES].map((route, index) => [route, sessions[index]])),
    /** A project whose entries are approved, and which no gateway has open. */
    spare: places[0],
    async close() {
      for (const close of closing) await close();
    },
  };
}

async function startPeers(peers, onClose) {
  const own = createServer({ keepAliveTimeout: 0 }, httpPeers());
  await once(own.listen(0, "127.0.0.1"), "listening");
  onClose(() => own.close().closeAllConnections());
  const everything = peers.includes("everything_http") && (await startEverything(onClose));
  const local = (...args) => ({ command: "node", args, env: { TOKEN: "${ENV:TOKEN}" } });
  return (peer, route) => {
    if (peer === "everything_http") return { url: everything };
    if (peer === "everything_stdio") return local(published("everything"));
    if (peer === "filesystem") return local(published("filesystem"), "files");
    const [framing, era] = peer.split("_");
    if (framing === "stdio") return local("peer.mjs", era);
    return { url: `http://127.0.0.1:${own.address().port}/${era}/${framing}/${route}` };
  };
}

async function startEverything(onClose) {
  const execArgv = ["--import", new URL("on-loopback.mjs", import.meta.url).href];
  const child = fork(published("everything"), ["streamableHttp"], { execArgv, env: {}, stdio: "ignore" });
  onClose(() => child.kill("SIGKILL"));
  const [{ address, port }] = await once(child, "message");
  return `http://${address}:${port}/mcp`;
}

async function direct({ cwd, env, servers, onClose }) {
  const sessions = Object.entries(servers).map(async ([peer, { url, command, args }]) => {
    const transport = url ? httpTransport(url) : stdioTransport({ command, args, cwd, env });
    return [peer, (await sdkClient(transport, peer.endsWith("modern") ? "modern" : "legacy", cwd, onClose))("", peer)];
  });
  return Object.fromEntries(await Promise.all(sessions));
}

async function served({ cwd, env, servers, cli, onClose }, era) {
  // With pins, `serve` knows each server's tools and instructions from its first answer.
  await cli("tools");
  const transport = stdioTransport({ command: process.execPath, args: [CLI, "serve"], cwd, env });
  const sessionFor = await sdkClient(transport, era, cwd, onClose);
  return Object.fromEntries(Object.keys(servers).map((peer) => [peer, sessionFor(`mcp_${peer}_`, peer)]));
}

export const gatedName = (prefix, tool) => prefix + tool.replaceAll("-", "_");

const SAMPLED = { model: "scripted", role: "assistant", content: { type: "text", text: "Да." } };
const rootsIn = (cwd) => [{ uri: pathToFileURL(join(cwd, "files")).href, name: "Files" }];
const UNCHECKED = { "~standard": { version: 1, vendor: "parity", validate: (value) => ({ value }) } };

/** The host's abilities. Peers are asked side by side, and all ask the same, so only the last of each kind is kept. */
function abilities() {
  const asked = {};
  return {
    asked,
    sample({ server, signal, ...sampling }) {
      asked.sampling = sampling;
      return SAMPLED;
    },
    elicitUrl({ message, url }) {
      asked.links = [...(asked.links ?? []), { message, url }];
      return { action: "accept" };
    },
    askedBy: (peer) => ({
      sampling: asked.sampling,
      link: asked.links?.find(({ message }) => message.includes(`"${peer}"`)) ?? asked.links?.[0],
    }),
  };
}

/** A legacy question does not say which call it belongs to, so its answer is looked up by its one field's name. */
async function sdkClient(transport, era, cwd, onClose) {
  const client = new Client(
    { name: "parity", version: "1" },
    {
      capabilities: { elicitation: { form: {}, url: {} }, sampling: {}, roots: { listChanged: true } },
      versionNegotiation: { mode: era === "modern" ? "auto" : "legacy" },
      listChanged: { tools: { debounceMs: 0, onChanged: (_error, tools) => (announced = tools ?? announced) } },
    },
  );
  let announced = [];
  const askers = new Map();
  client.setRequestHandler("elicitation/create", ({ params }) =>
    params.mode === "url"
      ? host.elicitUrl(params)
      : askers.get(Object.keys(params.requestedSchema.properties)[0])(params),
  );
  const [host, heard] = [abilities(), []];
  client.setRequestHandler("sampling/createMessage", ({ params }) => host.sample(params));
  client.setRequestHandler("roots/list", () => ({ roots: rootsIn(cwd) }));
  client.fallbackNotificationHandler = ({ method, params: { _meta, ...params } = {} }) =>
    heard.push({ method, params });
  onClose(() => client.close());
  await client.connect(transport);
  if (client.getProtocolEra() !== era) throw new Error(`The session is not ${era}.`);
  await client.listTools();
  const settled = (request) =>
    request.then(
      (result) => ({ result }),
      (error) =>
        error instanceof ProtocolError
          ? { error: { code: error.code, message: error.message, data: error.data } }
          : { failure: true },
    );
  return (prefix, peer) => {
    const named = (params) => (params.name ? { ...params, name: prefix + params.name } : params);
    const own = (tools) => tools.filter(({ name }) => name.startsWith(prefix));
    return {
      tools: async () => ({ tools: own((await client.listTools()).tools) }),
      announced: () => ({ tools: own(announced) }),
      instructions: () => ({ instructions: client.getInstructions() }),
      async list(kind) {
        const { [kind]: all } = await client[`list${kind[0].toUpperCase()}${kind.slice(1)}`]();
        return {
          [kind]:
            kind === "prompts" ? own(all) : all.filter((each) => (each.uri ?? each.uriTemplate).includes(`//${peer}/`)),
        };
      },
      request(method, params) {
        const request = { method, params: params.ref ? { ...params, ref: named(params.ref) } : named(params) };
        return settled(params.task || params.taskId ? client.request(request, UNCHECKED) : client.request(request));
      },
      async listsTask(taskId) {
        for (let page = { nextCursor: undefined }; ; ) {
          page = await client.request({ method: "tasks/list", params: { cursor: page.nextCursor } }, UNCHECKED);
          const found = page.tasks.some((task) => task.taskId === taskId);
          if (found || !page.nextCursor) return found;
        }
      },
      async subscribe(uri) {
        if (era === "modern") return (await client.listen({ resourceSubscriptions: [uri] })).close;
        await client.subscribeResource({ uri });
        return () => client.unsubscribeResource({ uri });
      },
      rootsChanged: () => era === "legacy" && client.sendRootsListChanged(),
      heard: () => heard,
      asked: () => host.askedBy(peer),
      async call(tool, args = {}, { signal, onProgress, field, elicit, meta, logLevel } = {}) {
        askers.set(field, elicit);
        if (logLevel && era === "legacy") await client.setLoggingLevel(logLevel);
        const _meta = logLevel && era === "modern" ? { [LOG_LEVEL_META_KEY]: logLevel } : meta;
        const name = prefix ? gatedName(prefix, tool) : tool;
        return settled(
          client.callTool({ name, arguments: args, _meta }, { signal, onprogress: onProgress, timeout: 120_000 }),
        );
      },
    };
  };
}

async function library({ cwd, env, servers, onClose }) {
  const [{ sample, elicitUrl, askedBy }, heard] = [abilities(), []];
  const gateway = await openGateway({ projectRoot: cwd, env, sample, elicitUrl, roots: () => rootsIn(cwd) });
  gateway.on("notification", ({ method, params }) => heard.push({ method, params }));
  const settled = (request) =>
    request.then(
      (result) => ({ result: fromLibrary(result) }),
      (error) =>
        error.rpcError ? { error: error.rpcError } : { thrown: error instanceof GateError ? error.toJSON() : error },
    );
  onClose(() => gateway.close());
  await Promise.all(Object.keys(servers).map((peer) => gateway.start(peer)));
  let announced = [];
  gateway.on("tools", (tools) => (announced = tools));
  const sessionFor = (server) => {
    // Without what the gateway adds about its own policy.
    const own = (tools) =>
      tools
        .filter((tool) => tool.server === server)
        .map(({ server, tool, trustMode, asks, readOnly, description, ...rest }) => ({
          ...rest,
          description: description || undefined,
        }));
    return {
      tools: async () => ({ tools: own(gateway.tools()) }),
      announced: () => ({ tools: own(announced) }),
      instructions: () => ({ instructions: undefined }),
      async list(kind) {
        const prompts = gateway.prompts().flatMap(({ server: id, prompt, ...rest }) => (id === server ? rest : []));
        return {
          [kind]: kind === "prompts" ? prompts : await gateway[kind === "resources" ? kind : "templates"](server),
        };
      },
      request(method, { uri, name, arguments: args, ref, argument, context }) {
        if (method === "resources/read") return settled(gateway.read(server, uri));
        if (method === "prompts/get") return settled(gateway.getPrompt({ server, prompt: name }, args));
        const of = ref.name ? { server, prompt: ref.name } : { server, template: ref.uri };
        const completing = gateway.complete(of, argument.name, argument.value, { context: context.arguments });
        return settled(completing.then((completion) => ({ completion })));
      },
      subscribe: (uri) => gateway.subscribe(server, uri, () => {}),
      rootsChanged: () => gateway.rootsChanged(),
      heard: () => heard,
      asked: () => askedBy(server),
      call: (tool, args = {}, { elicit, ...options } = {}) =>
        settled(
          gateway.call({ server, tool }, toLibrary(args), {
            ...options,
            elicit: elicit && (({ server, signal, ...question }) => elicit(question)),
          }),
        ),
    };
  };
  return Object.fromEntries(Object.keys(servers).map((peer) => [peer, sessionFor(peer)]));
}
