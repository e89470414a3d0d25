const NEWLINE = 0x0a;
/** How much of each end of an oversized line is kept: enough to hold a reply's id. */
const EDGE_BYTES = 256;

/** This many lines in one read is a flood, and its reader pauses so that other servers get their turn. */
export const FLOOD_LINES_PER_READ = 128;

const VERSION_MEMBER = String.raw`\s*"jsonrpc"\s*:\s*"2\.0"\s*`;
const ID_AT_HEAD = new RegExp(String.raw`^\s*\{(?:${VERSION_MEMBER},)?\s*"id"\s*:\s*(\d+)`);
const ID_AT_TAIL = new RegExp(String.raw`"id"\s*:\s*(\d+)\s*(?:,${VERSION_MEMBER})?\}\s*$`);
const NOT_A_REPLY = new RegExp(String.raw`^\s*(?:[^\s{]|\{(?:${VERSION_MEMBER},|\s*"id"\s*:\s*\w+\s*,)*\s*"method")`);

export interface LineHandlers {
  onLine(line: Buffer): void;
  /** A line over the limit has ended. Only its two ends were kept. */
  onOversized(head: Buffer, tail: Buffer): void;
}

/** Splits bytes into lines in linear time, holding at most `limit` bytes. */
export class LineReader {
  readonly #limit: number;
  readonly #handlers: LineHandlers;
  #pieces: Buffer[] = [];
  #length = 0;
  #edges: { head: Buffer; tail: Buffer } | undefined;

  constructor(limit: number, handlers: LineHandlers) {
    this.#limit = limit;
    this.#handlers = handlers;
  }

  /** The length so far of the line that has not ended. */
  get unfinishedBytes(): number {
    return this.#length;
  }

  /** Returns how many lines the chunk ended. */
  push(chunk: Buffer): number {
    let lines = 0;
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
      this.#hold(chunk.subarray(start, end));
      this.#finishLine();
      start = end + 1;
      lines++;
    }
    if (start < chunk.length) this.#hold(chunk.subarray(start));
    return lines;
  }

  #hold(piece: Buffer): void {
    this.#length += piece.length;
    if (this.#edges) {
      this.#edges.tail = lastBytes([this.#edges.tail, piece]);
      return;
    }
    // A line that arrives a byte at a time must not cost an object for each byte.
    const previous = this.#pieces.at(-1);
    if (previous && previous.length < 1024) this.#pieces[this.#pieces.length - 1] = Buffer.concat([previous, piece]);
    else this.#pieces.push(piece);
    if (this.#length <= this.#limit) return;
    const head = Buffer.concat(this.#pieces, Math.min(EDGE_BYTES, this.#length));
    this.#edges = { head, tail: lastBytes(this.#pieces.slice(-2)) };
    this.#pieces = [];
  }

  #finishLine(): void {
    const edges = this.#edges;
    const line = this.#pieces.length === 1 ? (this.#pieces[0] as Buffer) : Buffer.concat(this.#pieces);
    this.#pieces = [];
    this.#length = 0;
    this.#edges = undefined;
    if (edges) this.#handlers.onOversized(edges.head, edges.tail);
    else this.#handlers.onLine(line);
  }
}

/** The id of a message that is too large to parse. */
export function idAtEdges(head: Buffer, tail: Buffer): number | undefined {
  const id = (ID_AT_HEAD.exec(head.toString("utf8", 0, EDGE_BYTES)) ??
    ID_AT_TAIL.exec(tail.subarray(-EDGE_BYTES).toString()))?.[1];
  return id === undefined ? undefined : Number(id);
}

export function mayBeReply(head: Buffer): boolean {
  return !NOT_A_REPLY.test(head.toString("utf8", 0, EDGE_BYTES));
}

function lastBytes(pieces: Buffer[]): Buffer {
  return Buffer.concat(pieces.map((piece) => piece.subarray(-EDGE_BYTES))).subarray(-EDGE_BYTES);
}
