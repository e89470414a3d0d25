/**
 * What is added to a failure that the sandbox caused. A server can provoke any of it, so a path is named as the server's
 * claim. The command comes last, so that it can be copied.
 */
import { advise, cli, type Hint, sentences } from "../../base/hint.js";
import type { Need, Suggestion } from "../needs/suggestion.js";
import { allowCommand } from "./suggestions.js";

export const BESIDE_ITS_CODE =
  "The server tried to write beside its own code, which no grant allows. Use its own option or variable to send that to its HOME.";
export const LONE_FILE =
  "A file that is granted alone cannot be replaced, or have a journal beside it. Move it to a folder of its own, and grant that.";
export const UNNAMED_WRITE =
  "The server tried to write where its sandbox is read-only. If that is a folder of yours, grant it with --write.";

const ACTS: Readonly<Record<Need["key"], string>> = {
  read: "to read",
  write: "to write to",
  network: "to reach",
  installNetwork: "to download from",
  listen: "to listen on port",
  unixSockets: "to use unix sockets",
};

/** A diagnostic is shortened, and half a command grants half. */
const LONGEST_COMMAND = 500;
const MOST_NOTES = 3;

export function blockedBy(host: string, rule: string): string {
  return `A connection to ${host} was blocked: ${rule}.`;
}

export function adviceText(id: string, suggestion: Suggestion): Hint | undefined {
  const { needs, notes } = suggestion;
  const own = needs.filter(({ provoked }) => provoked === "server");
  const tried = own.filter(({ key }) => key === "network").map(({ value }) => value);
  const claimed = own.filter(({ key }) => key !== "network").map(act);
  const others = needs.filter((need) => !own.includes(need)).map((need) => `${act(need)} (${need.why})`);
  const named = allowCommand(id, suggestion);
  const command = String(named).length > LONGEST_COMMAND ? cli(`allow ${id} --suggested`) : named;
  const said = [
    tried.length > 0 && `The server tried to reach ${tried.join(", ")}, and was blocked.`,
    claimed.length > 0 && `The server claims to need ${claimed.join(", ")}, which its sandbox does not allow.`,
    others.length > 0 && `It is not allowed ${others.join(", ")}.`,
    ...notes.slice(0, MOST_NOTES),
    needs.length > 0 && advise`If you agree, run: ${command}`,
  ].filter((sentence) => sentence !== false);
  return said.length > 0 ? sentences(said) : undefined;
}

function act({ key, value }: Need): string {
  return value === true ? ACTS[key] : `${ACTS[key]} ${value === "." ? "the project" : value}`;
}
