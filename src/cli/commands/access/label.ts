import { effectRows } from "../../../advice/words/flows.js";
import { GateError } from "../../../base/errors.js";
import { advise, cli } from "../../../base/hint.js";
import { CHOICES, type Choice } from "../../../gate/flows/effects.js";
import { label as keepLabels } from "../../../hosts/manage/label.js";
import { effectsOf, offerOf } from "../../../hosts/manage/tool-review.js";
import { table } from "../../../redact/layout.js";
import type { Session } from "../../session.js";
import { answering } from "./approve.js";

type Flags = Partial<Record<Choice["effect"], string[]>> & { readonly yes?: boolean };

export async function label(session: Session, id: string, flags: Flags): Promise<undefined> {
  const gateway = await session.open();
  const named = CHOICES.flatMap((effect) => [...new Set(flags[effect])].map((tool) => [tool, effect] as const));
  const wanted = new Map(named);
  if (wanted.size < named.length) throw new GateError("usage", "A tool is given two labels.", "Give each tool one.");
  const effects = await gateway.withServer(id, async (server) => {
    server.approvals.require(server.config);
    if (!offerOf(server)) await server.supervisor.start();
    if (wanted.size > 0) await keepLabels(server, wanted, answering(session, flags.yes));
    return effectsOf(server);
  });
  const data = { tools: [...effects].map(([tool, effect]) => ({ tool, effect })) };
  if (effects.size === 0)
    return session.print(`${id} has no tool that can send or change anything outside its sandbox.`, data);
  const change = advise`\nTo change one, run ${cli(`label ${id}`)} with --reads, --fetches or --acts, and the tool's name.`;
  return session.print(advise`${table(effectRows(effects, effects.size))}${wanted.size > 0 ? "" : change}`, data);
}
