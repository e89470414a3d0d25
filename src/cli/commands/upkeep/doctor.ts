import { retentionOf } from "../../../audit/retention.js";
import { exitCodeOf, GateError } from "../../../base/errors.js";
import type { FullGateway } from "../../../hosts/gateway.js";
import { DEFAULT_LIMITS } from "../../../policy/derive.js";
import { counted } from "../../../redact/layout.js";
import { backendHere, describeBackend } from "../../../sandbox/choice.js";
import { describeLimits } from "../../../sandbox/machine.js";
import { proveSandbox } from "../../../sandbox/self-test.js";
import { proveKeychain } from "../../../setup/keychain.js";
import type { Line } from "../../../setup/screens/columns.js";
import type { Session } from "../../session.js";

interface Check {
  readonly name: string;
  readonly status: "ok" | "warning" | "failed";
  readonly details: readonly string[];
  readonly error?: GateError;
}

const TONES = { ok: "green", warning: "yellow", failed: "red" } as const;

export async function doctor(
  session: Session,
  flags: { suite?: boolean; junit?: string | true },
): Promise<number | undefined> {
  if (flags.suite) return (await import("./suite.js")).suite(session, flags.junit);
  if (flags.junit)
    throw new GateError("usage", "--junit goes with --suite.", "Run soba-gate doctor --suite --junit <file>");
  const gateway = session.gateway();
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
  await gateway.reload().catch(() => {});
  const checks = await Promise.all([
    check("sandbox", true, async () => {
      const { env } = gateway.project;
      const claims = await proveSandbox(gateway.project);
      return [...describeBackend(env), ...claims, ...describeLimits(DEFAULT_LIMITS, backendHere(env))];
    }),
    check("keychain", needsKeychain(gateway), async () => {
      await proveKeychain(gateway.credentials);
      return ["a test entry was stored, read back and removed"];
    }),
    check("audit log", true, async () => {
      gateway.log.open();
      const { stateRoot } = gateway.project.places;
      const { days, megabytes } = retentionOf(stateRoot, gateway.project.env);
      return [`writable, under ${stateRoot}`, `kept for ${days} days, and up to ${megabytes} MB`];
    }),
    check("config", gateway.fleet.configError?.code !== "no_config", async () => checkConfig(gateway)),
  ]);
  const lines = checks.flatMap(({ name, status, details }): Line[] => [
    [`${name}: `, [status, TONES[status]]],
    ...details.map((detail) => [`  ${detail}`]),
  ]);
  const error = checks.find(({ status }) => status === "failed")?.error;
  if (session.flags.json) session.print("", { ok: !error, checks, error });
  else session.show(lines, process.stdout);
  return error && exitCodeOf(error.code);
}

function needsKeychain(gateway: FullGateway): boolean {
  return (
    gateway.secrets.list().length > 0 ||
    gateway.status().servers.some(({ enabled, auth }) => enabled && auth?.type === "oauth")
  );
}

function checkConfig(gateway: FullGateway): string[] {
  const { servers, warnings, error } = gateway.status();
  const problem = error ?? servers.find((server) => server.error)?.error;
  if (problem) throw new GateError(problem.code, problem.message, problem.hint);
  return [`${counted(servers.length, "server")} in ${gateway.project.configFile}`, ...warnings];
}
