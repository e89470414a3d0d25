/** What is kept of a listed tool, prompt or template: only what we pass on, so that the pins cover all of it. */
import { isSpecType } from "@modelcontextprotocol/client";
import { isRecord } from "../../base/values.js";
import type { ToolExtras } from "../../policy/pins.js";
import { BOUNDS } from "../bounds.js";
import type { RawResult } from "./dialect.js";

export interface Admitted {
  /** What makes it unique in its list. */
  readonly key: string;
  readonly definition: object;
  readonly extras?: ToolExtras;
}

export function admitTool(offered: RawResult): Admitted | undefined {
  const { inputSchema, outputSchema, icons, execution, _meta } = offered;
  const schema = inputSchema ?? {};
  // Older revisions allow only an object here, so another kind goes with the extras.
  const givesObject = isRecord(outputSchema) && outputSchema.type === "object";
  const tool = {
    ...present(offered, "name", "title", "description"),
    // Tools with no arguments often come with `{}` or no schema at all.
    inputSchema: isRecord(schema) ? { type: "object", ...schema } : schema,
    ...(givesObject && { outputSchema }),
    ...present(offered, "annotations"),
  };
  if (!isSpecType.Tool(tool) || !isName(tool.name)) return undefined;
  // An invalid one of these members is dropped, and the tool is kept.
  const valid = Object.entries({ icons, execution, _meta }).filter(
    ([field, value]) => value != null && isSpecType.Tool({ ...tool, [field]: value }),
  );
  if (isRecord(outputSchema) && !givesObject) valid.push(["outputSchema", outputSchema]);
  const extras = valid.length > 0 ? { name: tool.name, ...Object.fromEntries(valid) } : undefined;
  return { key: tool.name, definition: tool, extras };
}

export function admitPrompt(offered: RawResult): Admitted | undefined {
  const prompt = present(offered, "name", "title", "description", "arguments", "icons", "_meta");
  return isSpecType.Prompt(prompt) && isName(prompt.name) ? { key: prompt.name, definition: prompt } : undefined;
}

export function admitTemplate(offered: RawResult): Admitted | undefined {
  const fields = ["uriTemplate", "name", "title", "description", "mimeType", "annotations", "icons", "_meta"];
  const template = present(offered, ...fields);
  return isSpecType.ResourceTemplate(template) ? { key: template.uriTemplate, definition: template } : undefined;
}

function isName(name: string): boolean {
  return name !== "" && name.length <= BOUNDS.toolNameLength;
}

function present(offered: RawResult, ...fields: string[]): RawResult {
  return Object.fromEntries(fields.filter((field) => offered[field] != null).map((field) => [field, offered[field]]));
}
