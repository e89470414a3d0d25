// What the file monitor costs. The server times its own work, so that no figure includes a call.
import { equal } from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { inRotation, plainEnv, project, ratioRow, row, run, SCRIPTABLE, stockClient, timed } from "./harness.mjs";

const WRITES = 1_000;
const timing = (code) => `const began = performance.now(); ${code}; return performance.now() - began`;
const GREP = timing('if (sh("grep -rs needle src | wc -l") !== "500") throw new Error("short")');
const STATUS = timing('if (sh("git status --short src")) throw new Error("not clean")');
const WRITE = `for (let n = 0; n < ${WRITES}; n++) fs.writeFileSync("out/" + n, "text " + Math.random())`;

export async function files() {
  const under = (SOBA_GATE_BACKEND) =>
    project({ s: { ...SCRIPTABLE, permissions: { write: ["."] } } }, { env: { SOBA_GATE_BACKEND } });
  for (const backend of ["bubblewrap", "landlock"]) {
    const place = await under(backend);
    await fill(place.directory);
    const direct = await stockClient({ ...SCRIPTABLE, cwd: place.directory });
    const gateway = await place.open();
    const numberIn = ({ content, isError }) => equal(isError, undefined, content[0].text) ?? Number(content[0].text);
    const gated = async (code) => numberIn(await gateway.call({ server: "s", tool: "run" }, { code }));
    const bare = async (code) => numberIn(await direct.callTool({ name: "run", arguments: { code } }));
    const both = (code) =>
      inRotation(
        5,
        () => gated(code),
        () => bare(code),
      );

    if (backend === "bubblewrap") {
      const [ours, peer] = await both(GREP);
      row(
        "`grep -r` over 50,000 files under bubblewrap, in a server's first runs",
        `${Math.round(ours)} ms`,
        `${Math.round(peer)} ms`,
        `${(ours / peer).toFixed(2)}×`,
        "",
        true,
      );
    }
    for (let runs = 0; runs < 4; runs++) await gateway.restart("s").then(() => gated("return 1"));
    const most = backend === "bubblewrap" ? 1.3 : 5;
    ratioRow(`\`grep -r\` over 50,000 files under ${backend}, once settled`, ...(await both(GREP)), "ms", most);
    ratioRow(`\`git status\` there`, ...(await both(STATUS)), "ms", most);
    // The whole call is timed here, since the old contents are sealed at its end.
    const whole = (call) => () => timed(() => call(`${WRITE}; return 1`).then(() => undefined));
    const [ours, peer] = (await inRotation(7, whole(gated), whole(bare))).map((ms) => (1_000 * ms) / WRITES);
    const more = Math.round(ours - peer);
    row(
      "A small file written there, with its undo",
      `${Math.round(ours)} µs`,
      `${Math.round(peer)} µs`,
      `+${more} µs`,
      "≤ +150 µs",
      more <= 150,
    );
    if (backend === "bubblewrap") await stall(gated);
    await Promise.all([gateway.close(), direct.close()]);
  }
}

/** The second call waits until every new folder has been searched. */
async function stall(gated) {
  const delays = monitorEventLoopDelay({ resolution: 1 });
  delays.enable();
  await gated("for (let n = 0; n < 40_000; n++) fs.mkdirSync(`out/d${n % 200}/${n}`, { recursive: true }); return 1");
  await gated("return 1");
  delays.disable();
  row(
    "The gateway's longest pause while a server makes 40,000 folders",
    `${Math.round(delays.max / 1e6)} ms`,
    "",
    "",
    "",
    true,
  );
}

async function fill(directory) {
  mkdirSync(join(directory, "out"));
  for (let folder = 0; folder < 500; folder++) {
    const path = join(directory, "src", `package-${folder % 20}`, `folder-${folder}`);
    mkdirSync(path, { recursive: true });
    for (let file = 0; file < 100; file++)
      writeFileSync(join(path, `${file}.ts`), file === 0 ? "needle\n" : "a line of code\n".repeat(40));
  }
  const commit =
    "git init -q; git add src; git -c user.name=a -c user.email=a@example.com commit -qm first; sleep 1; git status";
  await run("sh", ["-c", commit], { cwd: directory, env: plainEnv });
}
