import { GateError } from "../../../base/errors.js";
import type { FullGateway } from "../../../hosts/gateway.js";
import { ServedHost } from "../../../hosts/serve/known-host.js";
import { serve } from "../../../hosts/serve/serve.js";
import { mountsProject } from "../../../policy/derive.js";
import { NESTING_VARIABLE } from "../../../sandbox/environment.js";
import type { Session } from "../../session.js";

export async function serveHost(
  session: Session,
  named: string[],
  flags: { hostAsks?: boolean; bareNames?: boolean },
): Promise<undefined> {
  if (process.env[NESTING_VARIABLE]) {
    throw new GateError(
      "usage",
      "soba-gate serve was started by soba-gate itself.",
      "Keep that entry in your agent's config only.",
    );
  }
  // Its input is the host's, so a terminal is never asked anything.
  const host = new ServedHost(flags.hostAsks ?? false);
  const options = { host, prompt: undefined, elicit: undefined };
  const gateway = session.gateway(options);
  const log = (message: string): void => session.note(`soba-gate: ${message}`);
  await gateway.reload();
  const { configError } = gateway.fleet;
  if (configError) log(`${configError.message} ${configError.hint}`);
  for (const { id, config } of gateway.fleet.servers)
    for (const warning of config.warnings) log(gateway.sanitizer.diagnostic(`${id}: ${warning}`));
  for (const warning of gateway.fleet.warnings) log(gateway.sanitizer.diagnostic(warning));
  for (const id of named) gateway.fleet.get(id);
  const ids = flags.bareNames && named.length === 0 ? gateway.fleet.ids : named;
  if (flags.bareNames && ids.length !== 1) {
    throw new GateError("usage", "--bare-names is for exactly one server.", "Run soba-gate serve <id> --bare-names");
  }
  const moveTo = async (projectRoot: string): Promise<FullGateway> => {
    const moved = await session.replaceGateway({ ...options, projectRoot, user: true });
    await moved.reload();
    return moved;
  };
  const isAdrift = gateway.project.personal && session.flags.project === undefined && !mountsProject(gateway.project);
  await serve(gateway, {
    ...(isAdrift && { moveTo }),
    ids,
    host,
    bareNames: flags.bareNames ?? false,
    input: process.stdin,
    output: process.stdout,
    log,
  });
}
