import { hash } from "node:crypto";

const BLOCK_BYTES = 64;

/**
 * HMAC-SHA256 (RFC 2104) for a key of exactly one block of ASCII. `createHmac` gives the same result, but making its
 * object takes several times as long as the hashing, three times in every call.
 */
export function hmacWith(key: string): (text: string) => string {
  const padded = (byte: number): Buffer => Buffer.from(Buffer.from(key).map((each) => each ^ byte));
  const innerPad = padded(0x36).toString();
  const outer = Buffer.concat([padded(0x5c), Buffer.alloc(32)]);
  return (text) => {
    outer.write(hash("sha256", innerPad + text), BLOCK_BYTES, "hex");
    return hash("sha256", outer);
  };
}
