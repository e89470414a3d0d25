import { expect, test } from "vitest";
import { parseConfig } from "../../src/policy/config/load.js";
import { formReader, requestRulesOf, ruleOnRequest } from "../../src/policy/limiting/requests.js";
import { createCanary } from "../../src/testing/canary.js";
import { certificateFor, dialler, web } from "../support/listeners.js";
import { scriptable, world } from "../support/world.js";

const ALLOWED = ["GET /repos/acme/**", "POST /repos/acme/app/issues", "* /users/*/keys"];
const parsed = (requests) =>
  parseConfig("f", JSON.stringify({ servers: { s: scriptable({ permissions: { requests } }) } })).servers[0];
const rules = requestRulesOf(parsed({ "api.example.com": ALLOWED }).entry, () => "");

test.each([
  ["GET /repos/acme", true],
  ["GET /repos/acme/app/contents/read%20me.md?ref=a%2Fb&x=../y", true],
  ["GET /repos/acme/.github", true],
  ["POST /repos/acme/app/issues?payment_method=card", true],
  ["GET /repos/acme/app?q=httpMethod&name=_method", true],
  ["GET /repos/acme/app?a=1;+_method=DELETE", false],
  [`GET /repos/acme/app?a=1&${"%20".repeat(200)}_method=DELETE`, false],
  ["DELETE /users/ada/keys", true],
  ["POST /repos/acme/app", false],
  ["POST /repos/acme/app/issues/", false],
  ["GET /repos/acme-evil/app", false],
  ["GET /users//keys", false],
  ["GET /users/a/b/keys", false],
  ["TRACE /users/ada/keys", false],
  ["get /repos/acme/app", false],
  ["GET /repos/acme/../other", false],
  ["GET /repos/acme/%2e%2E/other", false],
  ["GET /repos/acme/%252e%252e/other", false],
  ["GET /repos/acme/..%2fother", false],
  ["GET /repos/acme/..;/other", false],
  ["GET /repos/acme/..\\other", false],
  ["GET /repos/acme/%c0%ae%c0%ae/other", false],
  ["GET /repos/acme/%ef%bc%8e%ef%bc%8e/other", false],
  ["GET /repos/acme/app%00", false],
  ["GET /repos/acme/app?_method=DELETE", false],
  ["GET /repos/acme/app?a=1&%5Fmethod=DELETE", false],
  ["GET /repos/acme/app X-HTTP-Method-Override", false],
  ["GET /repos/acme/app x_http_method", false],
  ["GET /repos/acme/app X-Original-URL", false],
  ["GET /repos/acme/app Upgrade", false],
])("%s passes: %s", (line, passes) => {
  const [method, target, ...headerNames] = line.split(" ");
  expect(ruleOnRequest(rules, { method, target, headerNames }).verdict).toBe(passes ? "allow" : "deny");
});

test.each([
  [`Content-Disposition: form-data;\r\n${" ".repeat(200)}name="_method"`, true],
  ["Content-Disposition: form-data; name*=utf-8''%5Fmethod", true],
  ["Content-ID: _method", true],
  ['Content-Disposition: form-data; name="a"; filename="_method.js"', false],
  ['send();\n  method: "POST"', false],
])("a form's part with %j overrides the method: %s", (text, overrides) => {
  expect(formReader()(text)).toBe(overrides);
});

test.each([`;${"%20".repeat(400)}name="%5fM%65thod"`, `&${"+".repeat(900)}_method=`])(
  "an override is found behind a long upload, wherever it is split: %#",
  (field) => {
    const upload = "some text, ".repeat(300);
    for (let at = 0; at <= field.length; at++) {
      const pieces = [upload, upload + field.slice(0, at), field.slice(at) + upload];
      expect(pieces.map(formReader()).indexOf(true), `${at}`).toBeGreaterThan(0);
    }
  },
);

test.each(["/repos", "GET repos", "GET /a/**/b", "GET /a?b=c", "GET /a/../b"])("the rule %j is refused", (rule) => {
  expect(parsed({ "api.example.com": [rule] }).error.message).toContain("Write a method and a path");
});

test("a full token becomes a narrow one, on every request of a connection, and each is on record", async () => {
  const canary = createCanary();
  const { tls, caFile } = await certificateFor("api.example.com");
  const done = [];
  const api = await web((request, response) => {
    request.resume().on("end", () => {
      if (request.headers.authorization === canary.value) done.push(`${request.method} ${request.url}`);
      response.end("done ");
    });
  }, tls);
  const attempts = async (more) => {
    const entry = scriptable({
      env: { TOKEN: "${ENV:TOKEN}" },
      permissions: { secrets: { TOKEN: ["api.example.com"] }, ...more },
    });
    const w = world({ s: entry }, {}, { TOKEN: canary.value, SSL_CERT_FILE: caFile });
    const curl = 'curl -s -H "authorization: $TOKEN"';
    const at = "https://api.example.com/repos";
    const output = await (await w.approved({ dial: dialler(api.port) })).sh(
      `${curl} ${at}/acme/app?page=2 ${at}/other/app; ${curl} -X DELETE ${at}/acme/app;
       ${curl} -d title=a ${at}/acme/app/issues; ${curl} -d _method=DELETE ${at}/acme/app/issues?form;
       ${curl} -F 'code=a  method: "POST"' ${at}/acme/app/issues?file; ${curl} -F _method=DELETE ${at}/acme/app/issues?part`,
    );
    return { output, done: done.splice(0), records: w.records().filter(({ type }) => type === "request") };
  };
  expect((await attempts({})).done).toHaveLength(7);

  const narrow = await attempts({ requests: { "api.example.com": ALLOWED } });
  expect(narrow.done).toEqual([
    "GET /repos/acme/app?page=2",
    "POST /repos/acme/app/issues",
    "POST /repos/acme/app/issues?file",
  ]);
  expect(narrow.output.match(/it overrides the method/g)).toHaveLength(2);
  expect(narrow.records.filter(({ rule }) => rule.includes("overrides"))).toHaveLength(2);
  expect(narrow.output).toContain('GET /repos/other/app is refused by permissions.requests "api.example.com"');
  expect(
    narrow.records
      .slice(0, 3)
      .map((record) => `${record.decision} ${record["http.request.method"]} ${record["url.path"]}`),
  ).toEqual(["allow GET /repos/acme/app", "deny GET /repos/other/app", "deny DELETE /repos/acme/app"]);
});

test("they hold with no stand-in, over plain HTTP, and against a protocol that cannot be read", async () => {
  const { port, server, requests } = await web();
  let garbled = 0;
  server.on("clientError", (_error, socket) => socket.end(String(++garbled)));
  const attempts = async (more) => {
    const gateway = await world({
      s: scriptable({ permissions: { network: [`localhost:${port}`], ...more } }),
    }).approved();
    await gateway.sh(
      `curl -s localhost:${port}/open localhost:${port}/closed; curl -s --http2-prior-knowledge localhost:${port}/closed`,
    );
    return [requests.splice(0).map(({ url }) => url), garbled > 0];
  };
  expect(await attempts({ requests: { localhost: ["GET /open"] } })).toEqual([["/open"], false]);
  expect(await attempts({})).toEqual([["/open", "/closed"], true]);
});

test("a form that is compressed, or in another character set, is not sent unread", async () => {
  const { port, requests } = await web();
  const attempts = async (more) => {
    const gateway = await world({
      s: scriptable({ permissions: { network: [`localhost:${port}`], ...more } }),
    }).approved();
    const post = (name, header) => `curl -s --data-binary @- -H '${header}' localhost:${port}/open?${name}`;
    await gateway.sh(
      `printf title=a | ${post("plain", "content-type: application/x-www-form-urlencoded; charset=UTF-8")};
       printf _method=DELETE | gzip | ${post("gzip", "content-encoding: gzip")};
       printf _method=DELETE | iconv -t utf-16 | ${post("utf-16", "content-type: application/x-www-form-urlencoded; charset=utf-16")}`,
    );
    return requests.splice(0).map(({ url }) => url.split("?")[1]);
  };
  expect(await attempts({})).toEqual(["plain", "gzip", "utf-16"]);
  expect(await attempts({ requests: { localhost: ["POST /open"] } })).toEqual(["plain"]);
});
