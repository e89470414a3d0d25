/** One of our own prompts, as a form that a host shows. */

import type { Reply } from "../../client/messages.js";
import type { Answer, PromptRequest } from "../../gate/api.js";
import type { Screen } from "../../setup/hosts/table.js";
import { choicesFor, offeringOf } from "../choices.js";
import type { AskHost } from "./rounds.js";

const IN_FULL = "show in full";

interface Page {
  readonly message: string;
  /** Goes under the field. A host that cuts the message shows this line as well. */
  readonly description?: string;
}

export async function promptByForm(ask: AskHost, request: PromptRequest, screen: Screen | undefined): Promise<Answer> {
  const choices = choicesFor(offeringOf(request));
  const pages = pagesOf(request, screen);
  for (let index = 0; ; index = (index + 1) % pages.length) {
    const { message, description } = pages[index] as Page;
    // Where the host shows a message whole, the last page has all that the first had.
    const hasMore = screen ? pages.length > 1 : index < pages.length - 1;
    const offered = [...choices, ...(hasMore ? [[IN_FULL, "Show more"]] : [])];
    const answer = {
      type: "string",
      title: "Allow it?",
      description,
      enum: offered.map(([value]) => value),
      enumNames: offered.map(([, label]) => label),
      default: index > 0 && index < pages.length - 1 ? IN_FULL : "deny",
    };
    const params = {
      mode: "form",
      message,
      requestedSchema: { type: "object", properties: { answer }, required: ["answer"] },
    };
    const reply = (await ask({ method: "elicitation/create", params }, request.signal)) as Reply | undefined;
    const given = reply?.action === "accept" ? reply.content?.answer : undefined;
    if (given !== IN_FULL || !hasMore) return choices.find(([value]) => value === given)?.[0] ?? "deny";
  }
}

/** The first page has the short text. The rest have every value in full. */
function pagesOf({ title, text, fullText }: PromptRequest, screen: Screen | undefined): Page[] {
  const heading = `soba-gate: ${title}`;
  if (!screen) return [...new Set([text, fullText])].map((each) => ({ message: `${heading}\n${each}` }));
  const { lines, columns } = screen;
  const perPage = lines - 1;
  const short = text.split("\n");
  // A longer message loses its last visible line too, to a count of the others.
  const first = {
    message: `${heading}\n${text}`,
    description: short.length > perPage ? short[perPage - 1]?.replace(/^Note +/, "") : undefined,
  };
  // A character beyond Latin may take two columns.
  const rows = fullText.split("\n").flatMap((line) => {
    const width = /[^\0-\u04ff…]/.test(line) ? Math.floor(columns / 2) : columns;
    return line.match(new RegExp(`.{1,${width}}`, "gu")) ?? [];
  });
  if (rows.length <= perPage) return [first];
  const count = Math.ceil(rows.length / perPage);
  const rest = Array.from({ length: count }, (_, page) => ({
    message: [
      `soba-gate (${page + 1} of ${count}): ${title}`,
      ...rows.slice(page * perPage, (page + 1) * perPage),
    ].join("\n"),
  }));
  return [first, ...rest];
}
