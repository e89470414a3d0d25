import { afterEach, describe, expect, test, vi } from "vitest";
import { Connection } from "../../src/client/connection.js";
import { ServerClock } from "../../src/client/deadline.js";
import { permitFor } from "../support/permit.js";
import { failure, scriptable, world } from "../support/world.js";

const HOUR = 3_600_000;

/** A session on a clock that the test moves, with a server that answers only the methods in `answers`. */
async function session(options, answers = ["initialize"]) {
  vi.useFakeTimers({
    toFake: ["setTimeout", "clearTimeout", "setInterval", "clearInterval", "setImmediate", "performance", "Date"],
  });
  const sent = [];
  const say = (message) => transport.onmessage({ jsonrpc: "2.0", ...message });
  const transport = {
    start: async () => {},
    close: async () => {},
    async send(message) {
      sent.push(message);
      const result = { protocolVersion: "2025-11-25", capabilities: { tools: {} } };
      if (answers.includes(message.method)) say({ id: message.id, result });
    },
  };
  const link = { transport, explain: async () => undefined, close: async () => {} };
  const connection = new Connection(link, { local: true, clock: new ServerClock(), declared: [], ...options });
  const timed = async (work) => {
    const started = Date.now();
    let ended = null;
    void failure(work).then(
      (error) => (ended = { hint: error.hint, seconds: Math.floor((Date.now() - started) / 1000) }),
    );
    while (!ended) {
      await new Promise(process.nextTick);
      vi.advanceTimersByTime(500);
      await new Promise(process.nextTick);
    }
    return ended;
  };
  const report = () => {
    const progressToken = sent.find(({ method }) => method === "tools/call").params._meta?.progressToken;
    say({ method: "notifications/progress", params: { progressToken, progress: 1 } });
  };
  return { connection, timed, report, open: () => connection.open("legacy", new AbortController().signal) };
}

describe("on a clock that the test moves", () => {
  afterEach(() => vi.useRealTimers());

  test.each([
    ["30 s of silence", {}, {}, 0, 30],
    ["30 s after the last progress, which the caller did not ask for", {}, {}, 8, 70],
    ["an hour of progress", {}, {}, 800, HOUR / 1000],
    ["a written limit, whatever the progress", { timeoutMs: 12_000 }, { onProgress() {} }, 8, 12],
    ["a written limit, however long the silence", { timeoutMs: 50_000 }, {}, 0, 50],
    ["an hour of silence, if the caller decides", {}, { callerDecides: true }, 0, HOUR / 1000],
    ["a written limit, even if the caller decides", { timeoutMs: 12_000 }, { callerDecides: true }, 0, 12],
  ])("a call ends after %s", async (_name, entry, request, reports, seconds) => {
    const { connection, open, timed, report } = await session(entry);
    await open();
    const reporting = setInterval(() => (reports-- > 0 ? report() : clearInterval(reporting)), 5_000);
    const ended = await timed(
      connection.send(permitFor(connection), request, {
        ...request,
        tool: { inputSchema: {} },
        able: [],
      }),
    );
    expect(ended.hint).toContain('"timeoutMs"');
    expect(Math.abs(ended.seconds - seconds)).toBeLessThanOrEqual(1);
  });

  test.each([
    [{}, 30],
    [{ timeoutMs: 100 }, 5],
    [{ timeoutMs: 60_000, startupTimeoutMs: 2_000 }, 2],
    [{ timeoutMs: 100, startupTimeoutMs: 90_000 }, 90],
  ])("with %j, the handshake and the listing each get %i s", async (entry, seconds) => {
    const expected = { hint: expect.stringContaining('"startupTimeoutMs"'), seconds };
    const mute = await session(entry, []);
    expect(await mute.timed(mute.open())).toEqual(expected);
    const { connection, open, timed } = await session(entry);
    await open();
    expect(await timed(connection.list())).toEqual(expected);
  });
});

test("a long reply that waited while the gateway was not running is not timed out", async () => {
  const gateway = await world({ s: scriptable({ timeoutMs: 400 }) }).approved();
  await gateway.start("s");
  const suspend = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1_200);
  const code = `server.send({ method: "notifications/progress", params: { progressToken: meta.progressToken, progress: 1 } });
    await new Promise((resolve) => setTimeout(resolve, 50)); return "x".repeat(900_000)`;
  expect((await gateway.run(code, "s", { onProgress: suspend })).length).toBe(900_000);
});
