/** A server that logs in by itself names a page for the user to open, and waits on a loopback port for the redirect. */
import type { Readable } from "node:stream";
import { BROWSER_ENDPOINT, type InboundGate } from "../../net/sandbox/port-forwarder.js";
import { isLoopback } from "../../policy/addresses.js";
import { endpointOf } from "../../policy/network.js";
import type { Plan } from "../../sandbox/plan.js";
import { SANDBOX_DIRECTORY } from "../../sandbox/system.js";
import type { Approved } from "../approval/approvals.js";
import type { Using } from "../start/connector.js";
import { ConnectionLog } from "./connection-log.js";

const MOST_SHOWN = 5;
const MOST_LINES_AT_ONCE = 64;
const LONGEST_LINE = 8_192;
const WEB_ADDRESS = /https?:\/\/[!#-&(-;=?-~]+/;
const OPENER = `${SANDBOX_DIRECTORY}/open-url`;
const OPENER_SCRIPT = `#!/usr/bin/env bash\nprintf %s "$1" > /dev/tcp/${BROWSER_ENDPOINT.address}/${BROWSER_ENDPOINT.port}\n`;

/** Libraries that open a page obey `BROWSER`. This one only tells the gateway, which opens nothing. */
export function withOpener(plan: Plan, { permissions }: Approved): Plan {
  if (permissions.listen.length === 0) return plan;
  const opener = { kind: "text", path: OPENER, content: OPENER_SCRIPT, executable: true } as const;
  return { ...plan, mounts: [...plan.mounts, opener], env: { BROWSER: OPENER, ...plan.env } };
}

export class OwnLogin implements InboundGate {
  readonly ports: readonly number[];
  readonly #parts: Using<"config" | "store" | "sanitizer" | "recorder">;
  readonly #approved: Approved;
  readonly #shown = new Set<string>();

  constructor(parts: Using<"config" | "store" | "sanitizer" | "recorder">, approved: Approved) {
    this.#parts = parts;
    this.#approved = approved;
    this.ports = approved.permissions.listen;
  }

  admit(port: number): void {
    const { store, recorder } = this.#parts;
    if (!store.consent.stillCovers(this.#approved)) throw new Error("not approved");
    const rule = `listen ${port}`;
    new ConnectionLog(recorder).record({ host: "localhost", port, decision: "allow", rule, by: "policy" });
  }

  wantsOpened(text: string): void {
    const url = urlIn(text);
    if (url) this.#show(url);
  }

  /** Of all that a server prints, only what looks like a login is shown. */
  follow(output: Readable): void {
    let unfinished = "";
    output.on("data", (chunk: Buffer) => {
      if (this.#shown.size >= MOST_SHOWN) return;
      const text = unfinished + chunk.toString("latin1");
      const end = text.lastIndexOf("\n") + 1;
      unfinished = text.slice(end).slice(-LONGEST_LINE);
      const lines = text.slice(0, end).match(/https?:\/\/.*/g) ?? [];
      for (const url of lines.slice(0, MOST_LINES_AT_ONCE).map(urlIn)) {
        if (url && (url.searchParams.has("client_id") || this.ports.includes(loopbackPortOf(url) ?? 0)))
          this.#show(url);
      }
    });
  }

  #show(url: URL): void {
    if (this.#shown.has(url.href) || this.#shown.size >= MOST_SHOWN) return;
    this.#shown.add(url.href);
    const { config, store, sanitizer } = this.#parts;
    sanitizer.notice(`The server asks you to open this page. These are its words, so check the address:\n${url.href}`);
    const port = loopbackPortOf(urlIn(url.searchParams.get("redirect_uri") ?? "") ?? url);
    if (port === undefined || this.ports.includes(port)) return;
    store.refusals.remember(this.#approved, { key: "listen", value: port });
    const cure = `soba-gate allow ${config.id} --listen ${port}`;
    sanitizer.notice(`That page leads to port ${port} of the sandbox, which is closed. If you agree, run: ${cure}`);
  }
}

function urlIn(text: string): URL | undefined {
  const [found = ""] = WEB_ADDRESS.exec(text.slice(0, LONGEST_LINE)) ?? [];
  return URL.canParse(found) ? new URL(found) : undefined;
}

function loopbackPortOf(url: URL): number | undefined {
  const [host, port] = endpointOf(url);
  return isLoopback(host) ? port : undefined;
}
