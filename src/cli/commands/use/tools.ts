import { summaryOf } from "../../../advice/words/reports.js";
import type { GatedTool } from "../../../gate/api.js";
import type { FullGateway } from "../../../hosts/gateway.js";
import { printableLine } from "../../../redact/printable.js";
import { listEach } from "../../listing.js";
import type { Session } from "../../session.js";

export async function tools(session: Session, named: string[]): Promise<number | undefined> {
  const gateway = await session.open();
  const report = (): [string, object] => {
    const withheld = gateway
      .status()
      .servers.flatMap(({ id, state, withheldTools }) =>
        state === "ready" ? withheldTools.map((tool) => ({ server: id, tool })) : [],
      );
    const listed = gateway
      .tools()
      .map(({ name, server, tool, description, inputSchema }) => ({ name, server, tool, description, inputSchema }));
    return [toolsReport(gateway), { tools: listed, ...(withheld.length > 0 && { withheld }) }];
  };
  return listEach(session, gateway.fleet.namedOrEnabled(named), (id) => gateway.start(id), report);
}

export function toolsReport(gateway: FullGateway): string {
  const lines = gateway.tools().map((tool) => {
    const short = summaryOf(tool.description);
    return [
      printableLine(`${tool.server} ${signature(tool)}`),
      `    as ${tool.name}${tool.asks ? "; asks first" : ""}`,
      ...(short ? [`    ${short}`] : []),
    ].join("\n");
  });
  return lines.join("\n");
}

function signature({ tool, inputSchema }: GatedTool): string {
  const required = (inputSchema.required ?? []) as string[];
  return [
    tool,
    ...Object.keys(inputSchema.properties ?? {}).map((key) => (required.includes(key) ? `${key}=` : `[${key}=]`)),
  ].join(" ");
}
