export class RateLimit {
  readonly #perSecond: number;
  #windowStart = 0;
  #used = 0;

  constructor(perSecond: number) {
    this.#perSecond = perSecond;
  }

  admits(): boolean {
    const now = Date.now();
    if (Math.abs(now - this.#windowStart) >= 1000) [this.#windowStart, this.#used] = [now, 0];
    return ++this.#used <= this.#perSecond;
  }
}
