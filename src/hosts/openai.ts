import type { GatedTool } from "../gate/api.js";

export interface Parameters {
  readonly type: "object";
  readonly properties: Record<string, unknown>;
  readonly [keyword: string]: unknown;
}

export interface OpenAiTool {
  readonly type: "function";
  readonly function: { readonly name: string; readonly description: string; readonly parameters: Parameters };
}

export function toOpenAiTools(tools: readonly GatedTool[]): OpenAiTool[] {
  return tools.map((tool) => ({
    type: "function",
    function: { name: tool.name, description: tool.description, parameters: parametersOf(tool) },
  }));
}

/** The whole schema. OpenAI refuses an object that has no `properties`, even for a tool that takes nothing. */
export function parametersOf({ inputSchema }: GatedTool): Parameters {
  return { ...inputSchema, type: "object", properties: (inputSchema.properties ?? {}) as Parameters["properties"] };
}
