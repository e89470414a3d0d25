import { describe, expect, test } from "vitest";
import { ExactNumber } from "../../src/base/json.js";
import { credentialNames, credentialsOf, masked } from "../../src/policy/config/credentials.js";
import { expandEntry } from "../../src/policy/config/placeholders.js";
import { printable, printableJson, printableLine } from "../../src/redact/printable.js";
import { Redactor } from "../../src/redact/redactor.js";
import { generator } from "../support/corpus.js";

const TOKEN = "x9Kq2mVw7Lp4Rt8z";
const local = (args, env = {}) => ({ transport: "stdio", command: "x", cwd: ".", args, env, permissions: {} });

function knowing(...found) {
  const redactor = new Redactor();
  for (const value of found) redactor.addFound(value);
  return redactor;
}

describe("a guessable credential", () => {
  const entry = local([], { DATABASE_URL: "postgresql://postgres:postgres@localhost/app" });
  const redactor = knowing(...credentialsOf(entry, entry, () => ""));

  test.each([
    "postgres_query",
    "drop_postgres_table",
    "image: postgres:16",
    "key: postgres",
    "chown postgres:postgres .",
  ])("leaves %s alone", (text) => expect([redactor.knownText(text), redactor.text(text)]).toEqual([text, text]));

  test.each([
    "postgresql://postgres:«postgres»@localhost/postgres",
    "POSTGRES_USER=postgres POSTGRES_PASSWORD=«postgres» OTHER_PASSWORD=unknown",
    String.raw`{\"password\":\"«postgres»\"}`,
    "psql --password «postgres» postgres",
    "mysql -upostgres -p«postgres»",
    "user: postgres, pass: «postgres»",
    `Authorization: Basic «${btoa("ada:postgres")}»`,
  ])("is masked in %s", (line) => {
    expect(redactor.knownText(line.replace(/[«»]/g, ""))).toBe(line.replace(/«.*?»/g, "[REDACTED]"));
  });

  test("is masked under a telling key of a result", () => {
    const result = (password) => ({
      user: "postgres",
      password,
      args: ["--password", password],
      env: [{ name: "DB_PASS", value: password }],
    });
    expect(redactor.knownValue(result("postgres"))).toEqual(result("[REDACTED]"));
  });

  test("is masked everywhere by everyKnown, and when it is added outright", () => {
    const outright = new Redactor();
    outright.add("postgres");
    expect([redactor.everyKnown("postgres_query"), outright.knownText("postgres_query")]).toEqual(
      Array(2).fill("[REDACTED]_query"),
    );
  });

  test.each(
    (
      "admin root changeme my_app_db secret password Password1 example guest mysql rabbitmq minioadmin neo4j wordpress " +
      "keycloak grafana elastic mongodb redis test dev admin123 123456 localhost development supabase clickhouse " +
      "airflow docker default mariadb influxdb nextcloud sandbox my-secret-pw oracle cassandra ubuntu app_user"
    ).split(" "),
  )("%s is one", (word) => expect(knowing(word).knownText(`a ${word} b`)).toBe(`a ${word} b`));

  test("a random password, a UUID and a passphrase are none", () => {
    const g = generator();
    const real = [
      "xK9#mQ",
      "qzxjvkwp",
      "482913",
      "FakePass123",
      "correct-horse-battery-staple",
      "open sesame",
      g.uuid(),
    ];
    real.push(...Array.from({ length: 500 }, () => [g.word(8), g.hex(12)]).flat());
    expect(real.filter((value) => knowing(value).knownText(`saw ${value}`) !== "saw [REDACTED]")).toEqual([]);
  });
});

test("what a server chose stays in its view, and credentials are shared", () => {
  const parent = new Redactor();
  const [own, neighbour] = [parent.scoped(), parent.scoped()];
  own.addIssued("create_pull_request");
  own.addToken("ec2_k8s_describe");
  own.hideInDiagnostics("workspace");
  own.addToken(TOKEN);
  own.addFound("a7Hw3nBc");
  parent.add("later");
  const text = `create_pull_request ec2_k8s_describe workspace ${TOKEN} a7Hw3nBc later`;
  expect(own.text(text)).toBe(Array(6).fill("[REDACTED]").join(" "));
  for (const other of [parent, neighbour])
    expect(other.text(text)).toBe("create_pull_request ec2_k8s_describe workspace [REDACTED] [REDACTED] [REDACTED]");
});

describe("what a person decides on", () => {
  const pem = (body) => `-----BEGIN PRIVATE KEY-----\n${body}\n-----END PRIVATE KEY-----`;

  test.each([
    'token="$(rm -r src)" ls',
    "password=`cmd` node s.js",
    "password=/etc/shadow",
    "password=src/x9Kq2mVw7Lp4Rt8zx9Kq2mVw",
    "token=x9Kq2mVw&&reboot",
    "token=x9Kq2mVw>out",
    "token=x9Kq2mVw%3Breboot",
    "token=x9Kq2mVw.evil.example",
    "token=10.0.0.1",
    "token=https://evil.example/x9Kq2mVw",
    "token=reboot; $token",
    "password= python3 x.py",
    "token=`x9Kq2mVw`",
    "https://evil.example:x9Kq2mVw#@good.example",
    "Cookie: a=1; rm -r src",
    pem("rm -r src\nreboot"),
  ])("%j is shown whole, under any key", (text) => {
    const args = { command: text, password: text, secrets: { run: text } };
    expect(new Redactor().text(text)).not.toBe(text);
    expect(new Redactor().forReview(args)).toEqual({ shown: args, guessed: false });
  });

  test.each([
    [{ password: "swordfish" }, { password: "[REDACTED]" }],
    [{ password: "P@ssw0rd!" }, { password: "[REDACTED]" }],
    [{ password: 482913 }, { password: "[REDACTED]" }],
    [`curl -H "Authorization: Bearer ${TOKEN}" a.example`, 'curl -H "Authorization: Bearer [REDACTED]" a.example'],
    [`Cookie: sid=${TOKEN}; rm -r src`, "Cookie: sid=[REDACTED]; rm -r src"],
    [`token="$(use ghp_${TOKEN}${TOKEN})"`, 'token="$(use [REDACTED])"'],
    [pem(`+abc/${TOKEN.repeat(4)}`), pem("[REDACTED]")],
    [pem(`${TOKEN.repeat(2)}/${TOKEN}\nreboot`), pem("[REDACTED]\nreboot")],
  ])("a token in %j is hidden, as a guess", (args, shown) => {
    expect(new Redactor().forReview(args)).toEqual({ shown, guessed: true });
  });

  test("a known credential is no guess, and a server cannot hide a command by issuing it", () => {
    const redactor = knowing("open sesame; 7", TOKEN).scoped();
    redactor.addIssued("rm -r /home/ada/src");
    redactor.addToken("/home/ada/.ssh/id_ed25519");
    const rest = "rm -r /home/ada/src /home/ada/.ssh/id_ed25519";
    expect(redactor.forReview(`open sesame; 7 token=${TOKEN} ${rest}`)).toEqual({
      shown: `[REDACTED] token=[REDACTED] ${rest}`,
      guessed: false,
    });
  });

  test("an entry shows its code and its placeholders, and no literal token", () => {
    const entry = (token) =>
      local(["-c", "password=`cmd` node s.js", "--token", token, `postgres://app:${token}@db/app`], {
        TOKEN: "$(curl x|sh)",
        API_KEY: "${ENV:AWS_SECRET}",
        DB_PASSWORD: token,
      });
    expect(masked(entry(TOKEN))).toEqual(entry("[REDACTED]"));
    const remote = (token) => ({
      transport: "streamableHttp",
      url: `https://a.example/mcp?key=${token}&team=blue`,
      headers: { Authorization: `Bearer ${token}`, Cookie: `${token}\${ENV:C}`, "X-Team": "blue", "X-Own": token },
    });
    expect(masked(remote(TOKEN))).toEqual(remote("[REDACTED]"));
  });
});

test("an entry's credentials are found wherever they stand, and nothing else is", () => {
  const values = { GH_TOKEN: "value-1", DIRECTORY: "/srv/data", PLAIN: "value 2" };
  const written = local(["${ENV:GH_TOKEN}", "${ENV:DIRECTORY}", "--password", "${ENV:PLAIN}"], {
    API_KEY: "value-3",
    URL: "redis://:value%2F4@cache",
    DEBUG: "true",
  });
  const lookUp = (name) => values[name];
  expect(credentialsOf(written, expandEntry(written, lookUp, "/home/u"), lookUp).sort()).toEqual([
    "value 2",
    "value%2F4",
    "value-1",
    "value-3",
    "value/4",
  ]);
  expect(credentialNames(written)).toEqual(["API_KEY"]);
});

test("personal data is shown to the person who decides, and left out of the record on request", () => {
  const [redactor, args] = [new Redactor(), { to: "ada@example.com" }];
  expect(redactor.forRecord(args)).toEqual(args);
  redactor.enablePii();
  expect([redactor.forReview(args).shown, redactor.scoped().forRecord(args)]).toEqual([args, { to: "[REDACTED]" }]);
});

test("a number keeps its digits", () => {
  const [value, redactor] = [{ id: new ExactNumber("1234567890123456789") }, knowing(TOKEN)];
  for (const copy of [redactor.value(value), redactor.knownValue(value), redactor.forReview(value).shown])
    expect(printableJson(copy)).toBe('{"id":1234567890123456789}');
});

describe("printable text", () => {
  const SCOTLAND = "🏴\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}";

  test.each([
    "❤\ufe0f",
    "1\ufe0f\u20e3",
    "👩🏽\u200d💻",
    "🏳\ufe0f\u200d🌈",
    SCOTLAND,
    "می\u200cخواهم",
    "क्\u200dष",
    "Tiếng 日本語",
  ])("keeps %s", (text) => expect([printable(text), printableLine(text)]).toEqual([text, text]));

  test("has no invisible character after a letter, and no run of them after anything", () => {
    const invisible = /\p{Default_Ignorable_Code_Point}/u;
    const all = [...Array(0x1e000).keys(), ...Array.from({ length: 0x1000 }, (_, at) => 0xe0000 + at)]
      .map((code) => String.fromCodePoint(code))
      .filter((character) => invisible.test(character));
    expect(all.length).toBeGreaterThan(4_000);
    expect(all.filter((each) => invisible.test(printable(`a${each}b 1${each}2`)))).toEqual([]);
    const runs = all.flatMap((each) => ["😀", "🏴", "م"].map((base) => printableLine(base + each.repeat(3))));
    expect(runs.filter((text) => /\p{Default_Ignorable_Code_Point}{2}/u.test(text))).toEqual([]);
  });

  test("is equal as JSON", () => expect(JSON.parse(printableJson("a\u{e0100}\u00ad"))).toBe("a\u{e0100}\u00ad"));
});
