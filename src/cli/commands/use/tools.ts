import { summaryOf } from "../../../advice/words/reports.js";
import type { GatedTool } from "../../../gate/api.js";
import type { FullGateway } from "../../../hosts/gateway.js";
import { effectsOf, findingsOf } from "../../../hosts/manage/tool-review.js";
import type { Listing } from "../../../policy/pins.js";
import { printableLine } from "../../../redact/printable.js";
import { fullListing, warnOfFindings } from "../../first-contact.js";
import { listEach } from "../../listing.js";
import type { Session } from "../../session.js";

export async function tools(session: Session, named: string[], flags: { full?: boolean }): Promise<number | undefined> {
  const gateway = await session.open();
  const running = (): { id: string; listing: Listing }[] =>
    gateway.fleet.servers.flatMap(({ id, supervisor: { session } }) =>
      session ? { id, listing: session.listing } : [],
    );
  const report = (): [string, object] => {
    const withheld = gateway
      .status()
      .servers.flatMap(({ id, state, withheldTools }) =>
        state === "ready" ? withheldTools.map((tool) => ({ server: id, tool })) : [],
      );
    const listed = gateway
      .tools()
      .map(({ name, server, tool, description, inputSchema }) => ({ name, server, tool, description, inputSchema }));
    const text = flags.full
      ? running()
          .map(({ id, listing }) => fullListing(id, listing))
          .join("\n\n")
      : toolsReport(gateway);
    return [text, { tools: listed, ...(withheld.length > 0 && { withheld }) }];
  };
  const exitCode = await listEach(session, gateway.fleet.namedOrEnabled(named), (id) => gateway.start(id), report);
  for (const { id } of running()) warnOfFindings(session, id, findingsOf(gateway.fleet.get(id)));
  return exitCode;
}

export function toolsReport(gateway: FullGateway): string {
  const effects = new Map(gateway.fleet.servers.map((server) => [server.id, effectsOf(server)]));
  const lines = gateway.tools().map((tool) => {
    const short = summaryOf(tool.description);
    const facts = [`as ${tool.name}`, effects.get(tool.server)?.get(tool.tool), tool.asks && "asks first"];
    return [
      printableLine(`${tool.server} ${signature(tool)}`),
      `    ${facts.filter(Boolean).join("; ")}`,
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
