import type { GatedTool } from "../../api.js";
import { exitCodeOf } from "../../errors.js";
import type { GatewayCore } from "../../manage/gateway.js";
import { printableLine } from "../../redact/printable.js";
import type { Session } from "../session.js";

const SUMMARY_LENGTH = 74;

export async function tools(session: Session, named: string[]): Promise<number | undefined> {
  const core = await session.open();
  const ids = core.fleet.namedOrEnabled(named);
  const outcomes = await Promise.allSettled(ids.map((id) => core.start(id)));
  const failures = outcomes.flatMap((outcome, index) =>
    outcome.status === "rejected" ? [{ server: ids[index] as string, error: session.safe(outcome.reason) }] : [],
  );
  const withheld = core
    .status()
    .servers.filter(({ state, withheldTools }) => state === "ready" && withheldTools.length > 0);

  const error = failures[0]?.error;
  session.print(toolsReport(core), {
    tools: core
      .tools()
      .map(({ name, server, tool, description, inputSchema }) => ({ name, server, tool, description, inputSchema })),
    ...(withheld.length > 0 && {
      withheld: withheld.flatMap(({ id, withheldTools }) => withheldTools.map((tool) => ({ server: id, tool }))),
    }),
    ...(error && { error, errors: failures.map((failure) => ({ server: failure.server, ...failure.error.toJSON() })) }),
  });
  for (const { id, withheldTools } of withheld) {
    session.note(
      `${id}: withheld, as new or changed: ${printableLine(withheldTools.join(", "))}\nTo review them, run soba-gate approve ${id}`,
    );
  }
  session.warnOfMistakes(
    core,
    ids.filter((_, index) => outcomes[index]?.status === "fulfilled"),
  );
  if (!session.flags.json) for (const failure of failures) session.complain(failure.error, failure.server);
  return error && exitCodeOf(error.code);
}

export function toolsReport(core: GatewayCore): string {
  const lines = core.tools().map((tool) => {
    const summary = printableLine(tool.description.trim().split("\n")[0] ?? "");
    const short = summary.length > SUMMARY_LENGTH ? `${summary.slice(0, SUMMARY_LENGTH - 1)}…` : summary;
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
