/** The ruling on one request: what its tool is allowed, tightened by the rules on its arguments and on flows. */

import { HOST } from "../../audit/events.js";
import { looksPrivate } from "../../policy/addresses.js";
import { type HostRequest, type Ruling, ruleOn } from "../../policy/calls.js";
import type { Label } from "../../policy/config/schema/limiting.js";
import { ruleOnArguments, tightened } from "../../policy/limiting/arguments.js";
import { labelsOf, type Received, ruleOnFlow } from "../../policy/limiting/flows.js";
import { FROM_HOST } from "../../policy/operations.js";
import { keyText } from "../../redact/layout.js";
import type { Approved } from "../approval/approvals.js";
import type { Events } from "../events.js";
import type { Using } from "../start/connector.js";
import type { Flows } from "./flows.js";
import { pathsFor } from "./rule-paths.js";

export class Judge {
  readonly #parts: Using<"project" | "store">;
  readonly #flows: Flows;
  #online = false;

  constructor(id: string, parts: Using<"project" | "store">, flows: Flows, events: Events) {
    this.#parts = parts;
    this.#flows = flows;
    events.on("audit", (record) => {
      const answered = record.type === "connection" && record.decision === "allow" && record.by !== "policy";
      this.#online ||= answered && record.server === id && !looksPrivate(String(record[HOST]));
    });
  }

  /** What the host has had so far. */
  received(): Received {
    return this.#flows.verdict ? this.#flows.received() : {};
  }

  rule(approved: Approved, request: HostRequest, received = this.received()): Ruling {
    const { rules } = approved.entry.permissions;
    const { verdict } = this.#flows;
    const tool = toolOf(request);
    const { policy } = FROM_HOST[request.method];
    const carriesWords = policy === "tool" || policy === "trustMode";
    return tightened(ruleOn(approved.permissions, request), [
      ...(rules && tool
        ? ruleOnArguments(rules, tool, request.arguments, pathsFor(approved, this.#parts.project.places))
        : []),
      ...(verdict && carriesWords ? ruleOnFlow(verdict, this.#labels(approved, tool), received) : []),
    ]);
  }

  /** Sends a request, and notes what it brings the host: first, since progress and errors are text too, and again after. */
  noting<T>(approved: Approved, request: HostRequest, send: () => Promise<T>): Promise<T> {
    if (!this.#flows.verdict || !FROM_HOST[request.method].converses) return send();
    const tool = toolOf(request);
    const note = (): Promise<void> =>
      this.#flows.expect(
        this.#labels(approved, tool),
        `${tool ? keyText(tool) : request.method} on ${approved.entry.id}`,
      );
    return note().then(() => send().finally(note));
  }

  #labels(approved: Approved, tool: string | undefined): readonly Label[] {
    const remembered = this.#parts.store.consent
      .alwaysAnswers(approved)
      .some((answer) => answer.startsWith("network "));
    return labelsOf(approved, tool, this.#online || remembered);
  }
}

function toolOf({ method, subject }: HostRequest): string | undefined {
  return method === "tools/call" ? subject : undefined;
}
