/** The longest start of `text` that fits in `bytes` and ends on a character boundary. */
export function cutToBytes(text: string, bytes: number): string {
  const room = Buffer.allocUnsafe(Math.max(Math.min(bytes, 3 * text.length), 0));
  // A copy, not a slice: a slice would keep the whole original alive.
  return room.toString("utf8", 0, room.write(text.slice(0, bytes + 1)));
}
