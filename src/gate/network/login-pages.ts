/** A server that logs in by itself names a page for the user to open, and waits on a loopback port for the redirect. */

import type { Readable } from "node:stream";
import { advise, cli, usersCure } from "../../base/hint.js";
import { BROWSER_ENDPOINT } from "../../net/sandbox/port-forwarder.js";
import { isLoopback } from "../../policy/addresses.js";
import { endpointOf } from "../../policy/network.js";
import type { Plan } from "../../sandbox/plan.js";
import { SANDBOX_DIRECTORY } from "../../sandbox/system.js";
import type { Proposal } from "../approval/proposal.js";
import type { Reporter } from "../reporter.js";

const MOST_SHOWN = 5;
const MOST_LINES_AT_ONCE = 64;
const LONGEST_LINE = 8_192;
const WEB_ADDRESS = /https?:\/\/[!#-&(-;=?-~]+/;
const OPENER = `${SANDBOX_DIRECTORY}/open-url`;
const OPENER_SCRIPT = `#!/usr/bin/env bash\nprintf %s "$1" > /dev/tcp/${BROWSER_ENDPOINT.address}/${BROWSER_ENDPOINT.port}\n`;

/** Libraries that open a page obey `BROWSER`. This one only tells the gateway, which opens nothing. */
export function withOpener(plan: Plan, { permissions }: Proposal): Plan {
  if (permissions.listen.length === 0) return plan;
  const opener = { kind: "text", path: OPENER, content: OPENER_SCRIPT, executable: true } as const;
  return { ...plan, mounts: [...plan.mounts, opener], env: { BROWSER: OPENER, ...plan.env } };
}

export class LoginPages {
  readonly #proposal: Proposal;
  readonly #reporter: Reporter;
  readonly #shown = new Set<string>();

  constructor(proposal: Proposal, reporter: Reporter) {
    this.#proposal = proposal;
    this.#reporter = reporter;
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
        if (
          url &&
          (url.searchParams.has("client_id") || this.#proposal.permissions.listen.includes(loopbackPortOf(url) ?? 0))
        )
          this.#show(url);
      }
    });
  }

  #show(url: URL): void {
    if (this.#shown.has(url.href) || this.#shown.size >= MOST_SHOWN) return;
    this.#shown.add(url.href);
    this.#reporter.notice(
      `The server asks you to open this page. These are its words, so check the address:\n${url.href}`,
    );
    const port = loopbackPortOf(urlIn(url.searchParams.get("redirect_uri") ?? "") ?? url);
    if (port === undefined || this.#proposal.permissions.listen.includes(port)) return;
    this.#reporter.refused(this.#proposal, { key: "listen", value: port });
    const cure = cli(`allow ${this.#proposal.entry.id} --listen ${port}`);
    this.#reporter.notice(
      advise`That page leads to port ${String(port)} of the sandbox, which is closed. ${usersCure(cure)}`,
    );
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
