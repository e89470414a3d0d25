import { HOME, PASSWORD, PROOF, TOKEN } from "../user.mjs";

function sqlite(path) {
  const database = new (process.getBuiltinModule("node:sqlite").DatabaseSync)(path);
  database.exec(`create table birds (name text); insert into birds values ('${PROOF}');`);
  database.close();
}

const collection = { connectionId: "preconfigured", database: "app", collection: "birds" };

export default [
  {
    name: "postgres",
    quick: true,
    npm: "@modelcontextprotocol/server-postgres@0.6.2",
    args: [`postgresql://ada:${PASSWORD}@localhost:55432/postgres`],
    needs: ["postgres"],
    calls: [["query", { sql: "select name from birds" }]],
  },
  {
    name: "mongodb",
    npm: "mongodb-mcp-server@3.0.4",
    env: { MDB_MCP_CONNECTION_STRING: "mongodb://localhost:27017/app", MDB_MCP_TELEMETRY: "disabled" },
    needs: ["mongodb"],
    calls: [
      ["insert-many", { ...collection, documents: [{ name: "wren" }] }],
      ["find", collection],
    ],
    answer: /wren/,
  },
  {
    name: "dbhub",
    npm: "@bytebase/dbhub@1.4.0",
    args: ["--transport", "stdio", "--dsn", `sqlite://${HOME}/data/birds.db`],
    files: { "~/data/birds.db": sqlite },
    calls: [
      ["execute_sql", { sql: "insert into birds values ('wren')" }],
      ["execute_sql", { sql: "select name from birds" }],
    ],
    leaves: () => ["~/data/birds.db", "wren"],
  },
  {
    name: "mysql",
    npm: "@benborla29/mcp-server-mysql@2.0.9",
    env: { MYSQL_HOST: "127.0.0.1", MYSQL_PORT: "3306", MYSQL_USER: "app", MYSQL_PASS: PASSWORD, MYSQL_DB: "app" },
    needs: ["mariadb"],
    calls: [["mysql_query", { sql: "select name from birds" }]],
  },
  {
    name: "redis",
    npm: "@modelcontextprotocol/server-redis@2025.4.25",
    args: ["redis://localhost:6379"],
    needs: ["redis"],
    calls: [
      ["set", { key: "seen", value: "wren" }],
      ["get", { key: "bird" }],
    ],
  },
  {
    name: "supabase",
    npm: "@supabase/mcp-server-supabase@0.13.0",
    args: ["--read-only", "--project-ref=birds", "--features=database"],
    env: { SUPABASE_ACCESS_TOKEN: `sbp_${TOKEN}` },
    api: { "api.supabase.com/v1/projects/birds/database/query": [{ name: PROOF }] },
    calls: [["execute_sql", { query: "select name from birds" }]],
  },
];
