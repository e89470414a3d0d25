import { readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { expandEntry } from "../../src/policy/config/placeholders.js";
import { Literals } from "../../src/setup/import/literals.js";
import { world } from "../support/world.js";

function extract(entry) {
  const literals = new Literals((name) => name === "OWN");
  const extracted = literals.extract("s", entry);
  const lookUp = (name) => (name === "OWN" ? "own" : literals.found.get(name).reveal());
  const expand = (written) => expandEntry({ ...written, auth: { type: "none" } }, lookUp, "/home/u");
  return { extracted, before: expand(entry), after: expand(extracted) };
}
const local = (args, env = {}) => ({ transport: "stdio", command: "npx", cwd: ".", args, env });
const remote = (url, headers = {}) => ({ transport: "streamableHttp", url, headers });

const CORE = "x9Kq2mVw";
const token = fc.stringMatching(/^[A-Za-z0-9_]{0,6}$/).map((tail) => CORE + tail);
const password = fc.stringMatching(/^[!-#%-_a-~ é]{0,8}$/).map((tail) => CORE + tail);
const words = fc.oneof(
  password.map((secret) => [`postgresql://app:${encodeURIComponent(secret).replaceAll("'", "%27")}@db:5432/app`]),
  password.map((secret) => ["--password", secret]),
  password.map((secret) => [`--password=a ${secret}`]),
  token.map((secret) => [`--api-key=${secret}`, `--again=${secret}${secret}`]),
  token.map((secret) => ["--header", `Authorization: Bearer ${secret}`]),
  token.map((secret) => [JSON.stringify({ config: JSON.stringify({ token: secret }) })]),
  token.map((secret) => [`https://${secret}0aF3k7Qz1:x-oauth-basic@a.example/\${ENV:OWN}`]),
  fc.constantFrom(["-y"], ["~/data"], ["${ENV:OWN}"], ["--token", "SECRET"], ["--token", "ENV:"]),
);
const entries = fc.oneof(
  fc
    .tuple(fc.array(words, { maxLength: 5 }), password, token)
    .map(([args, a, b]) => local(args.flat(), { DB_PASSWORD: a, URL: `redis://:${b}@cache`, COPY: `is ${b}` })),
  fc.tuple(token, token, password).map(([a, b, c]) =>
    remote(`https://a.example/${a}/mcp?key=${a}+${b}%2B%&token=${encodeURIComponent(c)}&x=\${ENV:OWN}`, {
      Authorization: `Bearer ${a}`,
      "X-Api-Key": `${c}\${ENV:OWN}`,
      Cookie: `a=${a}; b=${b}`,
    }),
  ),
);

test("lifting leaves no secret, and expanding gives back the original", () => {
  fc.assert(
    fc.property(entries, (entry) => {
      const { extracted, before, after } = extract(entry);
      expect(after).toEqual(before);
      expect(JSON.stringify(extracted)).not.toContain(CORE);
    }),
    { numRuns: 300, seed: 1 },
  );
});

test("any text comes back as it was", () => {
  const piece = fc.constantFrom(...'token=|--token|://a:|@b|${ENV:OWN}|$|{|}|%|%41|~/| |+|&|?|"|ENV'.split("|"), CORE);
  const text = fc.array(piece, { maxLength: 8 }).map((pieces) => pieces.join(""));
  fc.assert(
    fc.property(fc.array(text, { maxLength: 4 }), text, text, (args, a, b) => {
      for (const entry of [local(args, { TOKEN: a, B: b }), remote(`https://a.example/${a}?key=${b}`, { Cookie: a })]) {
        const { before, after } = extract(entry);
        expect(after).toEqual(before);
      }
    }),
    { numRuns: 1_000, seed: 1, examples: [[["token=", "~/token="], "", ""]] },
  );
});

test("a guessable password is taken only from where it is the password", () => {
  expect(
    extract(local(["server-postgres", "postgresql://postgres:postgres@localhost/postgres"])).extracted.args,
  ).toEqual(["server-postgres", "postgresql://postgres:${ENV:S_SECRET}@localhost/postgres"]);
});

test("code, and another host's placeholder, stay in sight", () => {
  const entry = local(["sh", "-c", "token=x&&reboot", "token=$(cmd)", "password=`cmd`", "--token=${input:a-b}"], {
    TOKEN: "$(curl x|sh)",
    API_KEY: "${input:key}",
    SECRET: "~/key",
  });
  expect(extract(entry).extracted).toEqual(entry);
});

test("add writes one placeholder for a URL's password", async () => {
  const w = world(null);
  await w.cli("add db -- npx -y pkg postgresql://app:FakePass123@localhost:5432/app");
  expect(JSON.parse(readFileSync(w.config, "utf8")).servers.db.args.at(-1)).toBe(
    "postgresql://app:${ENV:DB_SECRET}@localhost:5432/app",
  );
});
