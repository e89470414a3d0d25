/** The cookies of one session, as a load balancer sets them to keep it on one machine. They never leave its origin, or memory. */

import parser from "undici/lib/web/cookies/parse.js";

const MOST_COOKIES = 32;

export class Cookies {
  readonly #byName = new Map<string, { readonly value: string; readonly expiresAt: number }>();

  take(lines: readonly string[] = []): void {
    for (const line of lines) {
      const { name, value = "", maxAge, expires } = parser.parseSetCookie(line) ?? {};
      if (!name) continue;
      const expiresAt = maxAge === undefined ? Number(expires) : Date.now() + maxAge * 1000;
      this.#byName.set(name, { value, expiresAt: Number.isNaN(expiresAt) ? Number.POSITIVE_INFINITY : expiresAt });
      if (this.#byName.size > MOST_COOKIES) this.#byName.delete(this.#byName.keys().next().value as string);
    }
  }

  /** A cookie of the entry's own stays, unless the server has replaced it. */
  addTo(headers: Headers): void {
    const live = [...this.#byName].filter(([, { expiresAt }]) => expiresAt > Date.now());
    if (live.length === 0) return;
    const written = headers.get("cookie")?.split(/; */) ?? [];
    const kept = written.filter((pair) => !live.some(([name]) => pair.startsWith(`${name}=`)));
    headers.set("cookie", [...kept, ...live.map(([name, { value }]) => `${name}=${value}`)].join("; "));
  }
}
