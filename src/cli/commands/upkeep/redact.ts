import { pipeline } from "node:stream/promises";
import { GateError } from "../../../base/errors.js";
import { isCredential } from "../../../redact/credentials.js";
import { Redactor } from "../../../redact/redactor.js";
import type { Session } from "../../session.js";

export async function redact(session: Session, flags: { pii?: boolean }): Promise<undefined> {
  if (session.flags.json)
    throw new GateError("usage", "redact is a filter, so it has no --json.", "Leave the flag out.");
  const redactor = new Redactor();
  for (const [name, value = ""] of Object.entries(process.env)) if (isCredential(name, value)) redactor.addFound(value);
  if (flags.pii) redactor.enablePii();
  await pipeline(process.stdin, redactor.stream(), process.stdout, { end: false });
}
