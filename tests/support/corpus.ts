/** Generated log lines: secrets in the ways that programs print them, and ordinary lines that must stay as they are. */

export function generator(seed = 1) {
  let state = seed;
  const next = () => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    return state / 2 ** 32;
  };
  const from = (alphabet, length) =>
    Array.from({ length }, () => alphabet[Math.floor(next() * alphabet.length)]).join("");
  const hex = (length) => from("0123456789abcdef", length);
  const word = (length) => from("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789", length);
  const uuid = () => [8, 4, 4, 4, 12].map(hex).join("-");
  const number = (below) => Math.floor(next() * below);
  return {
    hex,
    word,
    uuid,
    number,
    from,
    opaque: () => [() => word(32), () => hex(40), uuid, () => `${word(20)}_${word(9)}-${word(12)}`][number(4)](),
  };
}

const HEADERS = [
  ["Authorization", "Bearer "],
  ["authorization", "Basic "],
  ["Proxy-Authorization", "Basic "],
  ["X-API-Key", ""],
  ["x-auth-token", ""],
  ["Cookie", "sid="],
  ["Set-Cookie", "session="],
  ["Mcp-Session-Id", ""],
  ["mcp-session-id", ""],
];

const PAIR_SYNTAXES = [
  (k, v) => `${k}: ${v}`,
  (k, v) => `> ${k}: ${v}\r`,
  (k, v) => JSON.stringify({ headers: { [k]: v } }),
  (k, v) => JSON.stringify({ [k]: [v] }, null, 2),
  (k, v) => JSON.stringify({ log: JSON.stringify({ [k]: v }) }),
  (k, v) => JSON.stringify([{ name: k, value: v }]),
  (k, v) => `{'${k}': '${v}', 'accept': '*/*'}`,
  (k, v) => `[(b'${k}', b'${v}')]`,
  (k, v) => `map[Accept:[*/*] ${k}:[${v}]]`,
  (k, v) => `http.Header{"${k}":[]string{"${v}"}}`,
  (k, v) => `curl -H '${k}: ${v}' https://a.example`,
  (k, v) => JSON.stringify(["--header", `${k}: ${v}`]),
  (k, v) => `<${k}>${v}</${k}>`,
  (k, v) => `<header name="${k}" value="${v}"/>`,
  (k, v) => `\u001b[36m${k}\u001b[0m: \u001b[32m'${v}'\u001b[39m`,
  (k, v) => `Headers { '${k}' => '${v}' }`,
];

const SENTENCES = [
  (v) => `Session initialized with ID: ${v}`,
  (v) => `Received request for session ${v}`,
  (v) => `session id ${v} not found`,
  (v) => `Transport closed for session ID: ${v}, removing`,
  ...["apiKey", "api_key", "key", "token", "access_token", "sig", "X-Amz-Signature", "code", "sessionId"].flatMap(
    (name) => [
      (v) => `GET https://a.example/mcp?x=1&${name}=${v}&y=2 failed`,
      (v) => `POST /mcp?${name}=${v} HTTP/1.1`,
      (v) => `redirect=${encodeURIComponent(`https://a.example/cb?${name}=${v}`)}`,
    ],
  ),
  (v) => `https://a.example/cb#access_token=${v}&state=1`,
  (v) => `https://user:${v}@a.example/repo.git`,
  (v) => `grant_type=authorization_code&code=${v}&redirect_uri=x`,
  (v) => `code_verifier=${v}`,
  (v) => JSON.stringify({ refresh_token: v, expires_in: 3600 }),
  (v) => `client_secret: ${v}`,
  (v) => `postgres://app:${v}@db.internal:5432/app`,
  (v) => `redis://:${v}@cache:6379`,
  (v) => `host=db user=app password=${v} dbname=app`,
  (v) => `Server=db;User Id=app;Password=${v};Encrypt=true`,
  (v) => `DefaultEndpointsProtocol=https;AccountKey=${v}==;`,
  (v) => `export GITHUB_TOKEN=${v}`,
  (v) => `DB_PASSWORD="${v}" node app.js`,
  (v) => `AWS_SECRET_ACCESS_KEY = ${v}`,
  (v) => `server --api-key ${v} --port 80`,
  (v) => `server --token=${v}`,
  (v) => `curl -u me:${v} https://a.example`,
];

export function secretLines(g) {
  const prefixed = [
    ...["ghp_", "gho_", "ghs_", "npm_", "hf_", "lin_api_"].map((prefix) => prefix + g.word(36)),
    ...["github_pat_", "glpat-", "sk-", "sk-proj-", "sk-ant-api03-", "AIza", "ya29.", "sk_live_", "whsec_"].map(
      (prefix) => prefix + g.word(40),
    ),
    `xoxb-${g.number(1e9)}-${g.word(24)}`,
    `AKIA${g.from("ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", 16)}`,
    `SG.${g.word(22)}.${g.word(43)}`,
    `eyJ${g.word(30)}.eyJ${g.word(60)}.${g.word(43)}`,
  ];
  const body = g.word(64);
  const pem = `-----BEGIN RSA PRIVATE KEY-----\n${g.word(64)}\n${body}\n${g.word(20)}==\n-----END RSA PRIVATE KEY-----`;
  const withSecret = (print) => {
    const secret = g.opaque();
    return { secret, line: print(secret) };
  };
  return [
    ...HEADERS.flatMap(([name, scheme]) =>
      PAIR_SYNTAXES.map((print) => withSecret((secret) => print(name, scheme + secret))),
    ),
    ...SENTENCES.map(withSecret),
    ...prefixed.map((secret) => ({ secret, line: `rejected ${secret} (401)` })),
    ...[pem, pem.slice(0, 170), JSON.stringify({ pem })].map((line) => ({ secret: body, line })),
  ];
}

export function ordinaryLines(g) {
  const time = `2026-07-28T10:${10 + g.number(50)}:${10 + g.number(50)}.${100 + g.number(900)}Z`;
  return [
    `${time} INFO request ${g.uuid()} finished in ${g.number(900)} ms`,
    `${time} DEBUG GET /api/v1/items?page=${g.number(50)}&sort=name 200 ${g.number(90_000)} bytes`,
    `${time} WARN retrying upstream 10.0.${g.number(255)}.${g.number(255)}:8080 after ECONNRESET`,
    `commit ${g.hex(40)} Merge branch 'main'`,
    `sha256:${g.hex(64)}  dist/index.js`,
    `integrity sha512-${g.word(86)}==`,
    `    at Object.handle (/home/user/project/src/auth/token.ts:${g.number(400)}:${g.number(80)})`,
    `token count: ${g.number(9_000)}, max_tokens=${g.number(9_000)}`,
    `Error: ENOENT: no such file or directory, open '/tmp/${g.word(8)}/password-policy.md'`,
    JSON.stringify({ level: "error", code: "ERR_MODULE_NOT_FOUND", requestId: g.uuid() }),
    JSON.stringify({ jsonrpc: "2.0", id: g.number(99), error: { code: -32601, message: "Method not found" } }),
    `Process exited with code ${g.number(255)}`,
    "SyntaxError: Unexpected token '<' in JSON at position 0",
    "The session expired; authorization is required. Invalid password.",
    `Ошибка: не удалось открыть файл отчёт-${g.number(99)}.txt, токен не найден`,
    `cache key: users/${g.number(999)}/profile, primary_key=${g.uuid()}`,
    `git@example.com:team/repo.git, ssh://git@example.com/repo, @scope/name@${g.number(9)}.${g.number(20)}.0`,
    `Tests: ${g.number(500)} passed, 0 failed; PWD=/home/user/project`,
  ];
}
