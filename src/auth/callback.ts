/** The loopback listener that the browser comes back to. It lasts for one login. */
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { errnoOf, GateError } from "../base/errors.js";

export interface Callback {
  readonly redirectUri: string;
  readonly arrived: Promise<URL>;
  close(): void;
}

const PAGE_HEADERS = {
  "content-type": "text/plain; charset=utf-8",
  "x-content-type-options": "nosniff",
  "cache-control": "no-store",
  "referrer-policy": "no-referrer",
  connection: "close",
};

export async function listenForCallback(fixedUri: string | undefined, state: string): Promise<Callback> {
  // Port 0 stands for any free one.
  const written = fixedUri ?? "http://127.0.0.1:0/callback";
  const wanted = new URL(written);
  const server = createServer();
  const arrived = new Promise<URL>((resolve) => {
    server.on("request", ({ url = "" }, response) => {
      const visited = URL.canParse(url, wanted.href) ? new URL(url, wanted) : undefined;
      // Any web page can make the browser call this port. That must not end the login.
      if (visited?.pathname !== wanted.pathname || visited.searchParams.get("state") !== state) {
        return void response.writeHead(400, PAGE_HEADERS).end("This is not the login that soba-gate is waiting for.\n");
      }
      const news = visited.searchParams.has("error")
        ? "The login was refused."
        : "soba-gate has the provider's answer.";
      response
        .writeHead(200, PAGE_HEADERS)
        .end(`${news} You can close this tab and go back to your terminal.\n`, () => resolve(visited));
    });
  });
  try {
    await once(
      server.listen(Number(wanted.port || 80), wanted.hostname === "[::1]" ? "::1" : "127.0.0.1"),
      "listening",
    );
  } catch (error) {
    const why = errnoOf(error) === "EADDRINUSE" ? "is in use" : `cannot be opened (${errnoOf(error)})`;
    throw new GateError(
      "login_failed",
      `Port ${wanted.port || 80} of auth.redirectUri ${why}.`,
      "Stop what is using it, or change auth.redirectUri.",
    );
  }
  return {
    redirectUri: written.replace(/:0(?=\/|$)/, `:${(server.address() as AddressInfo).port}`),
    arrived,
    close() {
      server.closeAllConnections();
      server.close();
    },
  };
}
