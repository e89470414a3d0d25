// What a server needs beyond connections out: a way in for its login's redirect, and SRV and TXT records.
import { createSocket } from "node:dgram";
import dns from "node:dns/promises";
import { once } from "node:events";
import net from "node:net";
import { decode, encode } from "dns-packet";
import { expect, onTestFinished, test, vi } from "vitest";
import { listening } from "../support/listeners.js";
import { scriptable, world } from "../support/world.js";

async function freePort() {
  const { server, port } = await listening(net.createServer());
  await once(server.close(), "close");
  return port;
}
const serveOn = (port, host) => `globalThis.web = require("http").createServer((q, r) => q.pipe(r));
  await require("events").once(web.listen(${port}, "${host}"), "listening"); return "listening"`;
const visit = (port, body = "code") =>
  fetch(`http://127.0.0.1:${port}`, { method: "POST", body, headers: { connection: "close" } }).then(
    (response) => response.text(),
    () => "closed",
  );

test("a port that listen names is open while the server listens there, and no other", async () => {
  const [port, other, taken] = [await freePort(), await freePort(), await listening(net.createServer())];
  const w = world({ s: scriptable({ permissions: { listen: [port, taken.port] } }) });
  const gateway = await w.approved();
  expect([await gateway.run(serveOn(other, "127.0.0.1")), await visit(other)]).toEqual(["listening", "closed"]);
  expect(await gateway.run(serveOn(taken.port, "127.0.0.1"))).toContain("EADDRINUSE");
  for (const host of ["127.0.0.1", "::"]) {
    await gateway.run(serveOn(port, host));
    for (let count = 0; count < 20; count++) expect(await visit(port)).toBe("code");
    expect((await visit(port, "x".repeat(2e6))).length).toBe(2e6);
    await gateway.run("web.close()");
  }
  expect(w.records()).toContainEqual(expect.objectContaining({ rule: `listen ${port}`, decision: "allow" }));
  await vi.waitFor(() => once(net.createServer().unref().listen(port, "127.0.0.1"), "listening"), 5_000);
});

test("a login page that a server prints or opens is shown as its words, with the grant that it lacks", async () => {
  const gateway = await world({ s: scriptable({ permissions: { listen: [await freePort()] } }) }).approved();
  const notices = [];
  gateway.on("notice", ({ message }) => notices.push(message));
  const page = "https://id.example.com/auth?client_id=a&redirect_uri=http%3A%2F%2Flocalhost%3A4567%2Fcb&state=Zm9vYmFy";
  await gateway.run(`console.error("See https://docs.example.com\\nVisit: ${page}\\x1b[0m")`);
  await gateway.sh("$BROWSER https://id.example.com/device");
  await vi.waitFor(() => expect(notices).toHaveLength(3), 5_000);
  expect(notices.map((text) => text.replace(/^.*(its words.*\n|run: )/, "")).sort()).toEqual([
    `> ${page}`,
    "> https://id.example.com/device",
    "soba-gate allow s --listen 4567",
  ]);
});

test("SRV and TXT records come for granted names, and no other name is asked about", async () => {
  const asked = [];
  const resolver = createSocket("udp4").on("message", (bytes, { port }) => {
    const { id, questions } = decode(bytes);
    const [{ name, type }] = questions;
    asked.push(name);
    const records = type === "SRV" ? [{ target: "a.db.example.com", port: 27017 }] : ["replicaSet=rs0"];
    const answers = records.map((data) => ({ name, type, data }));
    resolver.send(encode({ id, type: "response", flags: 1 << 7, questions, answers }), port, "127.0.0.1");
  });
  await once(resolver.bind(0, "127.0.0.1"), "listening");
  dns.setServers([`127.0.0.1:${resolver.address().port}`]);
  onTestFinished(() => void resolver.close());
  const w = world({ s: scriptable({ permissions: { network: ["*.db.example.com:27017", "one.example.com:1"] } }) });
  const gateway = await w.withoutFlows().approved();
  const resolve = (name, type) => gateway.run(`return require("dns").promises.resolve("${name}", "${type}")`);
  expect(JSON.parse(await resolve("_mongodb._tcp.c.db.example.com", "SRV"))).toMatchObject([
    { name: "a.db.example.com", port: 27017 },
  ]);
  expect(await resolve("one.example.com", "TXT")).toBe('[["replicaSet=rs0"]]');
  for (const name of ["secret.example.net", "secret.one.example.com", "_a._tcp.secret.one.example.com"])
    for (const type of ["SRV", "TXT"]) expect(await resolve(name, type)).toContain("ENODATA");
  expect(asked).toEqual(["_mongodb._tcp.c.db.example.com", "one.example.com"]);
  expect(w.records()).toContainEqual(expect.objectContaining({ "server.address": asked[0], decision: "allow" }));
});
