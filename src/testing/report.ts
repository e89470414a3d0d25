/** Runs the scenarios on one host, and reports them by guarantee. */
import { messageOf } from "../base/errors.js";
import { printable } from "../redact/printable.js";
import type { Guarantee, Host } from "./scenario.js";
import { scenarios } from "./scenarios/index.js";

export interface ScenarioResult {
  readonly name: string;
  readonly passed: boolean;
  readonly skipped?: true;
  readonly seconds: number;
  readonly failure?: string;
}

export interface GuaranteeResult {
  readonly guarantee: Guarantee;
  readonly passed: boolean;
  readonly scenarios: readonly ScenarioResult[];
}

export async function runSuite(
  host: Host,
  onProgress: (result: ScenarioResult, done: number, total: number) => void,
): Promise<GuaranteeResult[]> {
  const results = new Map<Guarantee, ScenarioResult[]>();
  for (const [index, { name, guarantee, run }] of scenarios.entries()) {
    const startedAt = performance.now();
    const outcome = await run(host).then(
      (verdict) => (verdict === "passed" ? { passed: true } : { passed: false, skipped: true as const }),
      (error) => ({ passed: false, failure: messageOf(error) }),
    );
    const result = { name, ...outcome, seconds: Math.round(performance.now() - startedAt) / 1000 };
    results.set(guarantee, [...(results.get(guarantee) ?? []), result]);
    onProgress(result, index + 1, scenarios.length);
  }
  return [...results].map(([guarantee, own]) => ({
    guarantee,
    passed: own.every(({ failure }) => failure === undefined),
    scenarios: own,
  }));
}

export function asText(results: readonly GuaranteeResult[]): string {
  const lines = results.flatMap(({ guarantee, passed, scenarios: own }) => [
    `${guarantee.padEnd(13)}${passed ? "holds" : "FAILED"} (${own.filter((each) => each.passed).length} of ${own.length})`,
    ...own.filter((each) => !each.passed).map(({ name, failure = "skipped" }) => `  ${name}: ${failure}`),
  ]);
  return lines.join("\n");
}

export function asJunit(results: readonly GuaranteeResult[]): string {
  const xml = (text: string): string =>
    printable(text).replace(/[<>&"']/g, (character) => `&#${character.charCodeAt(0)};`);
  const suites = results.flatMap(({ guarantee, scenarios: own }) => [
    `  <testsuite name="${guarantee}" tests="${own.length}" failures="${own.filter(({ failure }) => failure !== undefined).length}">`,
    ...own.map(({ name, seconds, skipped, failure }) => {
      const body = skipped ? "<skipped/>" : failure === undefined ? "" : `<failure message="${xml(failure)}"/>`;
      return `    <testcase classname="${guarantee}" name="${xml(name)}" time="${seconds}">${body}</testcase>`;
    }),
    "  </testsuite>",
  ]);
  return [
    '<?xml version="1.0" encoding="UTF-8"?>',
    '<testsuites name="soba-gate">',
    ...suites,
    "</testsuites>",
    "",
  ].join("\n");
}
