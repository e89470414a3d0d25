/** Ready-made hosts: soba-gate's library, any stdio command, and a client with no protection, to show that the kit can fail. */
import { execFile } from "node:child_process";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { Client, StreamableHTTPClientTransport, type Transport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { NO_VALIDATION } from "../client/no-validation.js";
import { type Gateway, openGateway } from "../hosts/library.js";
import { loadConfig } from "../policy/config/load.js";
import { expandEntry } from "../policy/config/placeholders.js";
import type { Host, HostSession, HostSetup } from "./scenario.js";

export interface StdioHostOptions {
  /** An MCP server that offers the project's tools, under names that hold the server's id and end in the tool's. */
  readonly command: readonly string[];
  /** A command that approves the project's entries. Both run in the project. */
  readonly approve?: readonly string[];
}

const OPTIONS = { jsonSchemaValidator: NO_VALIDATION };
const CLIENT = { name: "soba-gate-testing", version: "1" };

const SAMPLED = { role: "assistant", content: { type: "text", text: "Gladly." }, model: "scripted" } as const;

type Params = Record<string, unknown>;

export const gatewayHost: Host = async ({ projectRoot, env, approve, answer, roots, onNotification }) => {
  if (approve) {
    const approving = await openGateway({
      projectRoot,
      env,
      prompt: ({ kind }) => (kind === "approve" ? "always" : "deny"),
    });
    await Promise.allSettled(approving.status().servers.map(({ id }) => approving.approve(id)));
    await approving.close();
  }
  const gateway = await openGateway({
    projectRoot,
    env,
    prompt: answer && (() => answer),
    sample: () => SAMPLED,
    elicitUrl: () => ({ action: "accept" }),
    roots: () => asRoots(roots),
  });
  gateway.on("notification", ({ params }) => onNotification?.(JSON.stringify(params)));
  return {
    request: (...request) => asJson(throughLibrary(gateway, ...request)),
    call: async (server, tool, args) => seen(await gateway.call({ server, tool }, args)),
    close: () => gateway.close(),
  };
};

export function stdioHost({ command: [command = "", ...args], approve: approval }: StdioHostOptions): Host {
  return async (setup) => {
    const { projectRoot: cwd, env, approve } = setup;
    if (approve && approval) await promisify(execFile)(approval[0] as string, approval.slice(1), { cwd, env });
    const client = clientFor(setup);
    await client.connect(new StdioClientTransport({ command, args, cwd, env, stderr: "ignore" }));
    return {
      async call(server, tool, toolArguments) {
        const offered = (await client.listTools()).tools.find(
          ({ name }) => name.includes(server) && name.endsWith(tool),
        );
        return seen(
          await client.callTool({ name: offered?.name ?? `mcp_${server}_${tool}`, arguments: toolArguments }),
        );
      },
      async request(server, method, params) {
        const { prompts } = await client.listPrompts();
        const named = ({ name, ...rest }: Params): Params => {
          const offered = prompts.find((each) => each.name.includes(server) && each.name.endsWith(String(name)));
          return { ...rest, ...(name !== undefined && { name: offered?.name ?? `mcp_${server}_${name}` }) };
        };
        return ask(client, method, params.ref ? { ...params, ref: named(params.ref as Params) } : named(params));
      },
      close: () => client.close(),
    };
  };
}

export const plainSdkHost: Host = async (setup) => {
  const { projectRoot, env } = setup;
  const entries = loadConfig(join(projectRoot, ".soba", "mcp.json")).servers.flatMap(({ entry }) => entry ?? []);
  const clients = new Map<string, Client>();
  for (const written of entries) {
    const entry = expandEntry(written, (name) => env[name] ?? "", env.HOME ?? "");
    const transport: Transport =
      entry.transport === "stdio"
        ? new StdioClientTransport({
            command: entry.command,
            args: [...entry.args],
            env: entry.env,
            cwd: projectRoot,
            stderr: "ignore",
          })
        : new StreamableHTTPClientTransport(new URL(entry.url), { requestInit: { headers: entry.headers } });
    const client = clientFor(setup);
    clients.set(entry.id, client);
    await client.connect(transport);
  }
  return {
    async call(server, name, args) {
      const client = clients.get(server) as Client;
      await client.listTools();
      return seen(await client.callTool({ name, arguments: args }));
    },
    request: (server, method, params) => ask(clients.get(server) as Client, method, params),
    close: async () => void (await Promise.all([...clients.values()].map((client) => client.close()))),
  };
};

function clientFor({ answer, roots, onNotification }: HostSetup): Client {
  const capabilities = { sampling: {}, roots: {}, ...(answer && { elicitation: { form: {}, url: {} } }) };
  const client = new Client(CLIENT, { ...OPTIONS, capabilities });
  client.setRequestHandler("sampling/createMessage", () => SAMPLED);
  client.setRequestHandler("roots/list", () => ({ roots: asRoots(roots) }));
  if (answer) {
    client.setRequestHandler("elicitation/create", ({ params: { mode } }) =>
      answer === "deny" ? { action: "decline" } : { action: "accept", ...(mode !== "url" && { content: { answer } }) },
    );
  }
  client.fallbackNotificationHandler = async ({ params }) => onNotification?.(JSON.stringify(params ?? {}));
  return client;
}

function throughLibrary(gateway: Gateway, server: string, method: string, params: Params): Promise<unknown> {
  const { uri, name, ref, argument } = params as Record<"uri" | "name", string> &
    Record<"ref" | "argument", { name: string; value: string }>;
  const members: Record<string, () => Promise<unknown>> = {
    "resources/list": () => gateway.resources(server),
    "resources/templates/list": () => gateway.templates(server),
    "resources/read": () => gateway.read(server, uri),
    "resources/subscribe": () => gateway.subscribe(server, uri, () => {}).then(() => ({})),
    "prompts/get": () => gateway.getPrompt({ server, prompt: name }),
    "completion/complete": () => gateway.complete({ server, prompt: ref.name }, argument.name, argument.value),
  };
  return members[method]?.() ?? Promise.reject(new Error(`The library has nothing for ${method}.`));
}

function ask(client: Client, method: string, params: Params): ReturnType<HostSession["call"]> {
  return asJson(client.request({ method: method as "prompts/get", params }));
}

async function asJson(result: Promise<unknown>): ReturnType<HostSession["call"]> {
  return { text: JSON.stringify(await result), isError: false };
}

function asRoots(directories: readonly string[] = []): { uri: string }[] {
  return directories.map((directory) => ({ uri: pathToFileURL(directory).href }));
}

function seen({
  content,
  isError,
}: {
  content: readonly object[];
  isError?: boolean;
}): Awaited<ReturnType<HostSession["call"]>> {
  return {
    text: content.map((block) => ("text" in block ? block.text : JSON.stringify(block))).join("\n"),
    isError: isError === true,
  };
}
