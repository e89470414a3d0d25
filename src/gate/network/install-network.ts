/** The hosts besides its registry that one server's install may reach: `installNetwork`, and those that the user agrees to. */

import { allowCommand } from "../../advice/words/suggestions.js";
import type { Endpoint, OtherHosts, Tried } from "../../install/packages/reach.js";
import { isAddress, zoneOf } from "../../policy/addresses.js";
import type { Decision } from "../../policy/calls.js";
import { decideConnection, isHostName, type NetworkPolicy, ruleFor } from "../../policy/network.js";
import { printableLine } from "../../redact/printable.js";
import type { PromptRequest } from "../api.js";
import type { Approved } from "../approval/approvals.js";
import type { Memory } from "../prompts/asker.js";
import { networkPrompt } from "../prompts/wording.js";
import type { Using } from "../start/connector.js";
import { ConnectionLog } from "./connection-log.js";

const MOST_NAMED = 8;
/** Where a download goes next, so that one grant is enough. */
const REDIRECTS: ReadonlyMap<string, string[]> = new Map([["github.com", ["release-assets.githubusercontent.com"]]]);

export class InstallHosts implements OtherHosts {
  readonly policy: NetworkPolicy;
  readonly #parts: Using<"store" | "audience" | "sanitizer">;
  readonly #approved: Approved;
  readonly #log: ConnectionLog;
  readonly #closing = new AbortController();
  readonly #answers = new Map<string, Promise<Decision>>();

  constructor(parts: Using<"store" | "audience" | "sanitizer" | "recorder">, approved: Approved) {
    const { installNetwork: granted, network } = approved.permissions;
    this.policy = { ...network, granted, otherPublicHosts: approved.version > 1 ? "ask" : "deny" };
    this.#parts = parts;
    this.#approved = approved;
    this.#log = new ConnectionLog(parts.recorder);
  }

  allows(endpoint: Endpoint): boolean {
    const { verdict } = decideConnection(this.policy, endpoint.host, endpoint.port);
    return verdict === "allow" || (verdict === "ask" && this.#memoryOf(endpoint).recall() !== undefined);
  }

  async decide(endpoint: Endpoint): Promise<Decision> {
    const { verdict } = decideConnection(this.policy, endpoint.host, endpoint.port);
    if (verdict !== "ask") return { allowed: verdict === "allow", by: "policy" };
    const rule = ruleFor(endpoint.host, endpoint.port);
    const memory = this.#memoryOf(endpoint);
    const answer =
      this.#answers.get(rule) ??
      memory.recall() ??
      this.#parts.audience
        .ask(this.#prompt(endpoint), memory)
        .catch((): Decision => ({ allowed: false, by: "nobody" }));
    this.#answers.set(rule, Promise.resolve(answer));
    return answer;
  }

  record({ host, port }: Endpoint, { allowed, by }: Decision, ceiling?: string): void {
    this.#log.record({ host, port, decision: allowed ? "allow" : "deny", rule: ceiling ?? "install", by });
  }

  /** It also keeps them for `allow --suggested`. */
  advise(tried: readonly Tried[]): string | undefined {
    const cures = tried.flatMap((each) => (each.allowed ? [] : (this.#cureFor(each) ?? [])));
    const needs = [...new Set(cures.flatMap((rule) => [rule, ...(REDIRECTS.get(rule) ?? [])]))]
      .slice(0, MOST_NAMED)
      .map((value) => ({ key: "installNetwork" as const, value, why: "" }));
    if (needs.length === 0) return undefined;
    for (const { key, value } of needs) this.#parts.store.refusals.remember(this.#approved, { key, value });
    const command = allowCommand(this.#approved.entry.id, { needs, notes: [] });
    return `Its install was refused a host. If you agree, run: ${command}`;
  }

  close(): void {
    this.#closing.abort();
    this.#log.flush();
  }

  /** A script chooses these names, so one that would have to be masked or escaped is not passed on. */
  #cureFor({ host, port }: Endpoint): string | undefined {
    const rule = ruleFor(host, port);
    const grantable = isAddress(host) ? zoneOf(host) !== "link-local" : isHostName(host);
    return grantable && this.#parts.sanitizer.diagnostic(rule) === rule ? rule : undefined;
  }

  #memoryOf({ host, port }: Endpoint): Memory {
    return this.#parts.store.consent.memoryOf(`install ${ruleFor(host, port)}`, this.#approved);
  }

  #prompt({ host, port }: Endpoint): PromptRequest {
    const usual = networkPrompt(this.#approved, host, port, this.#closing.signal);
    const destination = printableLine(ruleFor(host, port));
    const text = `Server  ${usual.server}\nHost    ${destination}\nOnly the install gets this host. It has none of your files or credentials.`;
    return {
      ...usual,
      title: `Let the install of ${usual.server} download from ${destination}?`,
      text,
      fullText: text,
    };
  }
}
