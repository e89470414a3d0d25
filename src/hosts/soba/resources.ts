/** SOBA knows only tools, so its model gets two that list and read resources. No server's tool can have these names. */

import { GateError } from "../../base/errors.js";
import type { ToolResult } from "../../client/messages.js";
import { contentsText, resourcesOf, resourcesReport } from "../browsing.js";
import { asSlashCommand } from "../commands.js";
import type { FullGateway } from "../gateway.js";
import { sobaFailure, sobaResult } from "./results.js";
import type { SobaTool } from "./shapes.js";

export const RESOURCE_TOOLS = ["mcp__list_resources", "mcp__read_resource"] as const;

/** There are none while no ready server has resources. */
export function resourceTools(gateway: FullGateway): SobaTool[] {
  const offering = gateway.fleet.servers.flatMap(({ id, supervisor: { session } }) =>
    session?.offer.capabilities?.resources ? { id, proposal: session.proposal } : [],
  );
  if (offering.length === 0) return [];
  const ids = offering.map(({ id }) => id);
  const readOnly = offering.every(({ proposal }) => proposal.sandboxed && proposal.permissions.trustMode === "safe");
  const server = { type: "string", enum: ids };

  type Run = (id: string, args: Record<string, unknown>, signal?: AbortSignal) => Promise<ToolResult>;
  const tool = (name: string, description: string, properties: object, run: Run): SobaTool => ({
    name,
    label: name.replace("__", "."),
    description,
    parameters: { type: "object", properties, required: Object.keys(properties) } as SobaTool["parameters"],
    toolType: "function",
    semantics: { effects: ["inspect"], parallelSafe: true, restrictedMode: readOnly ? "allow" : "deny" },
    async execute(args, _context, signal) {
      try {
        const id = ids.find((each) => each === args.server);
        if (id === undefined || Object.keys(properties).some((key) => typeof args[key] !== "string")) {
          const hint = `Give ${Object.keys(properties).join(" and ")} as text. The servers are: ${ids.join(", ")}`;
          throw new GateError("invalid_arguments", "These arguments do not fit.", hint);
        }
        return sobaResult(name, await run(id, args, signal), gateway.fleet.get(id).config.entry?.maxOutputBytes);
      } catch (error) {
        return sobaFailure(name, gateway.sanitizer.error(error, asSlashCommand(gateway)));
      }
    },
  });
  const [list, read] = RESOURCE_TOOLS;
  return [
    tool(list, "Lists an MCP server's resources and URI templates.", { server }, async (id) => ({
      content: [{ type: "text", text: resourcesReport(await resourcesOf(gateway, id)) }],
    })),
    tool(
      read,
      "Reads a resource from the MCP server that listed it or linked to it.",
      { server, uri: { type: "string" } },
      async (id, { uri }, signal) => {
        const result = await gateway.read(id, uri as string, { signal });
        return { content: [{ type: "text", text: contentsText(result) }], _meta: result._meta };
      },
    ),
  ];
}
