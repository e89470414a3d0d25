/**
 * What follows from the name that a host gives itself. Any program can give any name, so it changes only wording, names,
 * hints and waits, or makes us stricter. It never answers a prompt.
 */

import { digestOf } from "../../base/digest.js";
import { advise, cli, type Hint } from "../../base/hint.js";
import type { GatedTool } from "../../gate/api.js";
import type { HostProgram } from "../../gate/host.js";
import { hostNamed } from "../../gate/host.js";
import { HOSTS, type KnownHost, type Screen } from "../../setup/hosts/table.js";

const OUR_PREFIX = "mcp_";
const ANY_HOST = hostNamed("soba-gate serve");

export class ServedHost implements HostProgram {
  name = ANY_HOST.name;
  readonly #toldItAsks: boolean;
  #known: KnownHost | undefined;

  constructor(toldItAsks: boolean) {
    this.#toldItAsks = toldItAsks;
  }

  introduce(name: string, version: string): void {
    this.name = `${name} ${version}`;
    this.#known = HOSTS.find(({ client }) => client?.name === name);
  }

  /** Whether call prompts are left to it. */
  get asks(): boolean {
    return this.#toldItAsks && this.#known?.client?.prompts !== "never";
  }

  get screen(): Screen | undefined {
    return this.#known?.client?.screen;
  }

  get renames(): boolean {
    return this.#known?.client?.longestName !== undefined;
  }

  /** How much longer its first listing may wait, if it will ask for no other. */
  get patienceMs(): number {
    return (this.#known?.client?.listsOnceWithinMs ?? 0) - performance.now();
  }

  /** By `performance.now()`, when it must have its first listing of resources, if that is limited. */
  get resourcesDueAt(): number | undefined {
    return this.#known?.client?.wantsResourcesWithinMs;
  }

  get withNobodyToAsk(): string {
    const { name = "this agent", client } = this.#known ?? {};
    const flag =
      client?.prompts === "never"
        ? this.#toldItAsks && `--host-asks is ignored, since ${name} runs tools without asking.`
        : !this.#toldItAsks &&
          `If ${name} prompts for each call itself, the user can add --host-asks to soba-gate serve.`;
    return [ANY_HOST.withNobodyToAsk, flag].filter(Boolean).join(" ");
  }

  isUnattended(meta: Readonly<Record<string, unknown>> = {}): boolean {
    return this.#known?.client?.isUnattended?.(meta, process.env) ?? false;
  }

  readonly toRestart = (id: string): Hint => advise`run ${cli(`restart ${id}`)}`;

  /** To export a variable is not enough where the host does not pass it on. */
  readonly toSetVariable = (variable: string): Hint | undefined => {
    const { name, passes, passList, placeholder } = this.#known ?? {};
    if (passes === "all") return undefined;
    if (!passes)
      return advise`Run ${cli(`secret set ${variable}`)}, or export it and have the agent pass it on to soba-gate.`;
    const setting = passList
      ? `${passList} = ["${variable}"]`
      : `"env": { "${variable}": "${placeholder?.replace("NAME", variable) ?? "…"}" }`;
    return advise`Run ${cli(`secret set ${variable}`)}, or export it and add ${setting} to soba-gate's entry in ${String(name)}, which otherwise may not pass it on.`;
  };

  /** Short enough that the host's own prefix fits, so that it cuts none. The tag is in two parts, as in `nameTools`. */
  nameOf({ name, server, tool }: GatedTool): string {
    const { longestName = name.length, addsMcpPrefix } = this.#known?.client ?? {};
    const whole = addsMcpPrefix ? name.slice(OUR_PREFIX.length) : name;
    if (whole.length <= longestName) return whole;
    const tag = `__${digestOf(server).slice(0, 4)}${digestOf(tool).slice(0, 6)}`;
    return whole.slice(0, longestName - tag.length).replace(/_+$/, "") + tag;
  }

  /** Our name for a tool that is not on offer, so that the refusal can say why. */
  wholeName(shown: string): string {
    return this.#known?.client?.addsMcpPrefix ? OUR_PREFIX + shown : shown;
  }

  /** Where we ask about a call ourselves, a warning would make such a host ask first, or refuse it unattended. */
  hintsOf({ asks, annotations }: GatedTool): GatedTool["annotations"] {
    const weAsk = asks && !this.asks && this.#known?.client?.prompts === "on warnings";
    return weAsk ? { ...annotations, destructiveHint: false, openWorldHint: false } : annotations;
  }
}
