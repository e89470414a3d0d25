/** What the groups of commands are written with. A command's code is loaded only when it runs. */
import { type Command, Option } from "commander";
import { TRUST_MODES } from "../../policy/config/entry.js";
import type { Session } from "../session.js";

/** Returns the exit code, or nothing for 0. */
type Handler = (session: Session, ...operands: never[]) => Promise<number | undefined>;

export type Define = <Name extends string>(
  usage: string,
  description: string,
  load: () => Promise<NoInfer<Record<Name, Handler>>>,
  name: Name,
  parent?: Command,
) => Command;

export type Group = (command: Define, program: Command) => void;

export const YES = "answer yes without asking";

export function repeated(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function trustOption(): Option {
  return new Option("--trust <mode>", "set the server's trust mode").choices(TRUST_MODES);
}
