// Only these parts are loaded: undici's entry point sets the host's global dispatcher, and Bun replaces it with a stub.
declare module "undici/lib/dispatcher/pool.js" {
  export { Pool as default } from "undici";
}

declare module "undici/lib/api/api-request.js" {
  import type { Dispatcher } from "undici";

  export default function request(
    this: Dispatcher,
    options: Dispatcher.RequestOptions,
  ): Promise<Dispatcher.ResponseData>;
}

declare module "undici/lib/web/cookies/parse.js" {
  import type { Cookie } from "undici";

  const parser: { parseSetCookie(header: string): Cookie | null };
  export default parser;
}
