/** The request path of a sandboxed server, at hosts that `permissions.requests` names: decide, record, send. */

import type { Screens } from "../../net/sandbox/stand-ins.js";
import { type RequestRules, ruleOnRequest, rulesAt } from "../../policy/limiting/requests.js";
import type { Reporter } from "../reporter.js";

const WINDOW_MS = 10_000;
const MOST_REFUSALS_PER_WINDOW = 100;

export function screensFor(all: readonly RequestRules[], reporter: Reporter): Screens {
  let window = { since: 0, refusals: 0 };
  return (host, port) => {
    const rules = rulesAt(all, host, port);
    if (rules.length === 0) return undefined;
    return (request) => {
      const { verdict, rule } = ruleOnRequest(rules, request);
      const [path = ""] = request.target.split("?");
      const event = { type: "request", host, port, method: request.method, path, rule, by: "policy" } as const;
      if (verdict === "allow") return void reporter.recordOrThrow({ ...event, decision: "allow" });
      if (Date.now() - window.since > WINDOW_MS) window = { since: Date.now(), refusals: 0 };
      // Refusals cost a server nothing, and must not push older records out of the log.
      if (++window.refusals <= MOST_REFUSALS_PER_WINDOW) reporter.recordIfAble({ ...event, decision: "deny" });
      return `${request.method} ${path} is refused by ${rule}`;
    };
  };
}
