/** Resources and prompts for a person: what the CLI and `/mcp` both show. */

import { summaryOf } from "../advice/words/reports.js";
import { textOf } from "../client/content.js";
import type { PromptResult, ReadResult, Resource } from "../client/messages.js";
import type { GatedPrompt } from "../gate/api.js";
import type { TemplateDefinition } from "../policy/pins.js";
import { printableLine } from "../redact/printable.js";
import type { FullGateway } from "./gateway.js";

export interface ResourceList {
  readonly resources: readonly (Resource & { readonly server: string })[];
  readonly templates: readonly (TemplateDefinition & { readonly server: string })[];
}

export async function resourcesOf(gateway: FullGateway, server: string): Promise<ResourceList> {
  const resources = await gateway.resources(server);
  const templates = await gateway.templates(server);
  return {
    resources: resources.map((each) => ({ ...each, server })),
    templates: templates.map((each) => ({ ...each, server })),
  };
}

export function resourcesReport({ resources, templates }: ResourceList): string {
  const entries = [...resources, ...templates.map((each) => ({ ...each, uri: each.uriTemplate }))];
  const lines = entries.map(({ server, uri, name, description }) => entry(`${server} ${uri}`, description ?? name));
  return lines.join("\n") || "There are no resources.";
}

export function promptsReport(prompts: readonly GatedPrompt[]): string {
  const lines = prompts.map(({ server, prompt, description = "", arguments: args = [] }) => {
    const keys = args.map(({ name, required }) => (required ? `${name}=` : `[${name}=]`));
    return entry([server, prompt, ...keys].join(" "), description);
  });
  return lines.join("\n") || "There are no prompts.";
}

/** These two are not yet safe to print. */
export function contentsText({ contents }: ReadResult): string {
  const note = (blob: string, type = "binary data"): string => `[${type}, ${Buffer.byteLength(blob, "base64")} bytes]`;
  return contents.map(({ text, blob = "", mimeType }) => text ?? note(blob, mimeType)).join("\n");
}

export function promptText({ messages }: PromptResult): string {
  const isDialogue = messages.some(({ role }) => role !== "user");
  return messages.map(({ role, content }) => (isDialogue ? `${role}: ` : "") + textOf(content)).join("\n\n");
}

function entry(heading: string, description: string): string {
  return [printableLine(heading), summaryOf(description)].filter(Boolean).join("\n    ");
}
