/** SRV and TXT records for a sandboxed server. The question leaves this machine, so only a granted name gets one. */
import dns from "node:dns/promises";
import type { Gatekeeper } from "../../net/sandbox/broker.js";
import type { LookUp } from "../../net/sandbox/name-server.js";
import { decideConnection, matchesHost, WEB_PORTS } from "../../policy/network.js";
import type { Approved } from "../approval/approvals.js";
import type { Using } from "../start/connector.js";
import { ConnectionLog } from "./connection-log.js";

const SERVICE = /^_[a-z0-9-]{1,15}\._(tcp|udp)\./;

export function recordsFor(
  { store, recorder }: Using<"store" | "recorder">,
  approved: Approved,
  gate: Pick<Gatekeeper, "lookedUp">,
): LookUp {
  const { network } = approved.permissions;
  const log = new ConnectionLog(recorder);
  return async (name, type) => {
    const host = type === "SRV" ? name.replace(SERVICE, "") : name;
    const ports = [
      ...network.granted.filter((rule) => matchesHost(rule, host)).flatMap(({ ports }) => ports),
      ...WEB_PORTS,
    ];
    const grant = ports.map((port) => decideConnection(network, host, port)).find(({ verdict }) => verdict === "allow");
    if (!grant || !store.consent.stillCovers(approved)) {
      gate.lookedUp(host);
      return [];
    }
    log.record({ host: name, decision: "allow", rule: grant.rule, by: "policy" });
    if (type === "TXT") return (await dns.resolveTxt(name)).map((data) => ({ type, name, ttl: 60, data }));
    const services = await dns.resolveSrv(name);
    return services.map(({ name: target, ...rest }) => ({ type, name, ttl: 60, data: { target, ...rest } }));
  };
}
