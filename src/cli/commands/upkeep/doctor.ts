import { randomUUID } from "node:crypto";
import { exitCodeOf, GateError } from "../../../base/errors.js";
import type { GatewayCore } from "../../../hosts/gateway.js";
import { DEFAULT_LIMITS } from "../../../policy/derive.js";
import { counted } from "../../../redact/layout.js";
import { backendHere, describeBackend } from "../../../sandbox/choice.js";
import { describeLimits } from "../../../sandbox/machine.js";
import { proveSandbox } from "../../../sandbox/proof.js";
import type { Session } from "../../session.js";

interface Check {
  readonly name: string;
  readonly status: "ok" | "warning" | "failed";
  readonly details: readonly string[];
  readonly error?: GateError;
}

export async function doctor(
  session: Session,
  flags: { suite?: boolean; junit?: string | true },
): Promise<number | undefined> {
  if (flags.suite) return (await import("./suite.js")).suite(session, flags.junit);
  if (flags.junit)
    throw new GateError("usage", "--junit goes with --suite.", "Run soba-gate doctor --suite --junit <file>");
  const core = session.core();
  const check = async (name: string, needed: boolean, prove: () => Promise<string[]>): Promise<Check> => {
    try {
      return { name, status: "ok", details: await prove() };
    } catch (thrown) {
      const error = session.safe(thrown);
      return {
        name,
        status: needed ? "failed" : "warning",
        details: [...error.message.split("\n"), error.hint],
        error,
      };
    }
  };
  await core.reload().catch(() => {});
  const checks = await Promise.all([
    check("sandbox", true, async () => {
      const { env } = core.project;
      const claims = await proveSandbox(core.project);
      return [...describeBackend(env), ...claims, ...describeLimits(DEFAULT_LIMITS, backendHere(env))];
    }),
    check("keychain", needsKeychain(core), () => proveKeychain(core)),
    check("audit log", true, async () => {
      core.log.open();
      return [`writable, under ${core.project.places.stateRoot}`];
    }),
    check("config", core.fleet.configError?.code !== "no_config", async () => checkConfig(core)),
  ]);
  const lines = checks.flatMap(({ name, status, details }) => [
    `${name}: ${status}`,
    ...details.map((detail) => `  ${detail}`),
  ]);
  const error = checks.find(({ status }) => status === "failed")?.error;
  session.print(lines.join("\n"), { ok: !error, checks, error });
  return error && exitCodeOf(error.code);
}

function needsKeychain(core: GatewayCore): boolean {
  return (
    core.secrets.list().length > 0 ||
    core.status().servers.some(({ enabled, auth }) => enabled && auth?.type === "oauth")
  );
}

async function proveKeychain({ credentials }: GatewayCore): Promise<string[]> {
  const [key, value] = [`doctor/${randomUUID()}`, randomUUID()];
  await credentials.set(key, value);
  const stored = await credentials.get(key);
  await credentials.delete(key);
  if (stored === value) return ["a test entry was stored, read back and removed"];
  throw new GateError("keychain_unavailable", "The keychain did not keep a test entry.", "Check that it is unlocked.");
}

function checkConfig(core: GatewayCore): string[] {
  const { servers, warnings, error } = core.status();
  const problem = error ?? servers.find((server) => server.error)?.error;
  if (problem) throw new GateError(problem.code, problem.message, problem.hint);
  return [`${counted(servers.length, "server")} in ${core.project.configFile}`, ...warnings];
}
