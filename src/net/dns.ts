/**
 * The sandbox's only name server. It asks nobody: each name gets a loopback address of its own, by which the
 * connection that follows is recognised. So a lookup carries nothing out.
 */
import { decode, encode, type Packet, RECURSION_AVAILABLE, RECURSION_DESIRED } from "dns-packet";
import { isHostName } from "../policy/network.js";

const MOST_NAMES = 10_000;
const LARGEST_QUERY = 512;
const NO_SUCH_NAME = 3;

export class NameTable {
  readonly #addresses = new Map<string, string>();
  readonly #names = new Map<string, string>();
  #issued = 0;

  nameAt(address: string): string | undefined {
    return this.#names.get(address);
  }

  /** The reply to a query and the host that it asked for, or undefined for anything that is not a query. */
  answer(query: Buffer): { reply: Buffer; host: string | undefined } | undefined {
    try {
      const { id, type, questions = [] }: Packet = query.length <= LARGEST_QUERY ? decode(query) : {};
      const [question] = questions;
      if (type !== "query" || !question || questions.length > 1) return undefined;
      const name = question.name.toLowerCase();
      const host = isHostName(name) && question.type === "A" ? name : undefined;
      const reply = encode({
        id,
        type: "response",
        flags: RECURSION_DESIRED | RECURSION_AVAILABLE | (isHostName(name) ? 0 : NO_SUCH_NAME),
        questions,
        answers: host ? [{ type: "A", name: question.name, ttl: 60, data: this.#addressOf(host) }] : [],
      });
      return { reply, host };
    } catch {
      return undefined;
    }
  }

  #addressOf(name: string): string {
    const known = this.#addresses.get(name);
    if (known) return known;
    const [oldest] = this.#addresses;
    if (oldest && this.#addresses.size >= MOST_NAMES) {
      this.#addresses.delete(oldest[0]);
      this.#names.delete(oldest[1]);
    }
    const serial = ++this.#issued;
    const address = `127.${64 + ((serial >> 16) & 63)}.${(serial >> 8) & 255}.${serial & 255}`;
    this.#addresses.set(name, address);
    this.#names.set(address, name);
    return address;
  }
}
