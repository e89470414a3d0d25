import { writeFileSync } from "node:fs";
import { GateError, messageOf } from "../../../base/errors.js";
import { proveSandbox } from "../../../sandbox/self-test.js";
import { gatewayHost } from "../../../testing/hosts.js";
import { asJunit, asText, runSuite } from "../../../testing/report.js";
import type { Session } from "../../session.js";

/** `junit` is a file, or true for stdout. */
export async function suite(session: Session, junit: string | true | undefined): Promise<number> {
  await proveSandbox(session.gateway().project);
  const guarantees = await runSuite(gatewayHost, ({ name, passed, skipped }, done, total) =>
    session.note(`[${done}/${total}] ${passed ? "ok" : skipped ? "skipped" : "FAILED"}  ${name}`),
  );
  const ok = guarantees.every(({ passed }) => passed);
  session.print(junit === true ? asJunit(guarantees) : asText(guarantees), { ok, guarantees }, "verbatim");
  try {
    if (typeof junit === "string") writeFileSync(junit, asJunit(guarantees));
  } catch (error) {
    session.complain(
      new GateError("usage", `Cannot write the report: ${messageOf(error)}`, "Name a file in a directory that exists."),
    );
    return 2;
  }
  return ok ? 0 : 1;
}
