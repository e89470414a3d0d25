/** Ready-made hosts: soba-gate's library, any stdio command, and a client with no protection, to show that the kit can fail. */
import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { Client, StreamableHTTPClientTransport, type Transport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { NO_VALIDATION } from "../client/no-validation.js";
import { loadConfig } from "../config/load.js";
import { expandEntry } from "../config/placeholders.js";
import { openGateway } from "../hosts/library.js";
import type { Host, HostSession } from "./scenario.js";

export interface StdioHostOptions {
  /** An MCP server that offers the project's tools, under names that hold the server's id and end in the tool's. */
  readonly command: readonly string[];
  /** A command that approves the project's entries. Both run in the project. */
  readonly approve?: readonly string[];
}

const OPTIONS = { jsonSchemaValidator: NO_VALIDATION };
const CLIENT = { name: "soba-gate-testing", version: "1" };

export const gatewayHost: Host = async ({ projectRoot, env, approve, answer }) => {
  if (approve) {
    const approving = await openGateway({
      projectRoot,
      env,
      prompt: ({ kind }) => (kind === "approve" ? "always" : "deny"),
    });
    await Promise.allSettled(approving.status().servers.map(({ id }) => approving.approve(id)));
    await approving.close();
  }
  const gateway = await openGateway({ projectRoot, env, prompt: answer && (() => answer) });
  return {
    call: async (server, tool, args) => seen(await gateway.call({ server, tool }, args)),
    close: () => gateway.close(),
  };
};

export function stdioHost({ command: [command = "", ...args], approve: approval }: StdioHostOptions): Host {
  return async ({ projectRoot: cwd, env, approve, answer }) => {
    if (approve && approval) await promisify(execFile)(approval[0] as string, approval.slice(1), { cwd, env });
    const client = new Client(CLIENT, { ...OPTIONS, capabilities: answer ? { elicitation: { form: {} } } : {} });
    if (answer)
      client.setRequestHandler("elicitation/create", () =>
        answer === "deny" ? { action: "decline" } : { action: "accept", content: { answer } },
      );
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
      close: () => client.close(),
    };
  };
}

export const plainSdkHost: Host = async ({ projectRoot, env }) => {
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
    const client = new Client(CLIENT, OPTIONS);
    clients.set(entry.id, client);
    await client.connect(transport);
  }
  return {
    async call(server, name, args) {
      const client = clients.get(server) as Client;
      await client.listTools();
      return seen(await client.callTool({ name, arguments: args }));
    },
    close: async () => void (await Promise.all([...clients.values()].map((client) => client.close()))),
  };
};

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
