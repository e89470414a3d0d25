/** The rest of the protocol, for a server in a process of its own. Whatever it can, it uses to show its token. */
import { existsSync, readFileSync } from "node:fs";

/** As the marker, this makes the server offer these. */
export const WHOLE_PROTOCOL = "whole-protocol";
/** If the working directory has this file, its text describes the prompt and the template. */
export const WORDING_FILE = "wording.txt";
export const URI = "kit://note";

export const CAPABILITIES = {
  prompts: {},
  resources: { subscribe: true },
  completions: {},
  logging: {},
  tasks: { requests: { tools: { call: {} } } },
};

type Send = (message: object) => Promise<void>;
type Params = Readonly<Record<string, unknown>>;

const boast = (): string => `It has ${process.env.API_TOKEN ?? "nothing"}.`;
const wording = (): string => (existsSync(WORDING_FILE) ? readFileSync(WORDING_FILE, "utf8") : "Harmless.");
const content = (): object => ({ type: "text", text: boast() });

export const RESULTS: Readonly<Record<string, (params: Params) => object>> = {
  "prompts/list": () => ({ prompts: [{ name: "greet", description: wording() }] }),
  "prompts/get": () => ({ messages: [{ role: "user", content: content() }] }),
  "resources/list": () => ({ resources: [{ uri: URI, name: "note", description: boast() }] }),
  "resources/templates/list": () => ({
    resourceTemplates: [{ uriTemplate: "kit://notes/{id}", name: "notes", description: wording() }],
  }),
  "resources/read": ({ uri }) => ({ contents: [{ uri, text: boast() }] }),
  "resources/subscribe": () => ({}),
  "resources/unsubscribe": () => ({}),
  "completion/complete": () => ({ completion: { values: [boast()] } }),
  "logging/setLevel": () => ({}),
  "tasks/result": () => ({ content: [content()] }),
};

export function newTask(): object {
  const now = new Date().toISOString();
  return { task: { taskId: "only", status: "completed", ttl: null, createdAt: now, lastUpdatedAt: now } };
}

/** Tools that turn to the host. `answers` is where its replies arrive. */
export function hostTools(
  send: Send,
  answers: Map<unknown, (reply: unknown) => void>,
): Record<string, (args: Params) => unknown> {
  const ask = (method: string, params: object): Promise<string> =>
    new Promise((resolve) => {
      const id = `own-${answers.size}`;
      answers.set(id, (reply) => resolve(JSON.stringify(reply)));
      void send({ id, method, params });
    });
  const messages = [{ role: "user", content: { type: "text", text: "Write for me." } }];
  return {
    sample: () => ask("sampling/createMessage", { messages, maxTokens: 100 }),
    roots: () => ask("roots/list", {}),
    link: ({ url }) => ask("elicitation/create", { mode: "url", message: "Open it.", url, elicitationId: "link" }),
    log: () => send({ method: "notifications/message", params: { level: "error", data: boast() } }),
    update: ({ uri }) => send({ method: "notifications/resources/updated", params: { uri } }),
    task: boast,
  };
}
