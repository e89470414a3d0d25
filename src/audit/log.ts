/** Writes the log. `append` returns only once the kernel has the whole record, and throws otherwise. */
import { closeSync, fstatSync, fsyncSync, ftruncateSync, openSync, writeSync } from "node:fs";
import { join } from "node:path";
import { GateError, messageOf } from "../base/errors.js";
import { withReserve } from "../base/reserve.js";
import { privateDirectory } from "../base/state-directory.js";
import { VERSION } from "../base/version.js";
import { printableJson } from "../redact/printable.js";
import { ChainKey, HEAD_DIRECTORY, LOG_DIRECTORY, logPath, newChainName, writeHead } from "./chain.js";
import { type AuditEvent, type AuditRecord, FORMAT_VERSION } from "./events.js";
import { fieldsOf, type Masks } from "./fields.js";
import { pruneWhenDue, retentionOf } from "./retention.js";

/** Retention removes whole files, so no file may grow or stay open for ever. */
const LARGEST_FILE_BYTES = 32 * 1024 * 1024;
const OLDEST_FILE_MS = 24 * 3600 * 1000;

declare const written: unique symbol;

/** Proof that the log holds this event. Only `append` makes one. */
export type Receipt<Event extends AuditEvent> = Event & { readonly [written]: true };

export interface AuditOptions {
  readonly stateRoot: string;
  readonly project: string;
  readonly env: NodeJS.ProcessEnv;
  onRecord(record: AuditRecord): void;
}

interface OpenChain {
  readonly name: string;
  readonly key: ChainKey;
  readonly descriptor: number;
  readonly openedAt: number;
  bytes: number;
  records: number;
  mac: string;
}

export class AuditLog {
  readonly #options: AuditOptions;
  #chain: OpenChain | undefined;

  constructor(options: AuditOptions) {
    this.#options = options;
  }

  append<Event extends AuditEvent>(server: string, event: Event, masks: Masks): Receipt<Event> {
    const { project, onRecord } = this.#options;
    onRecord(
      this.#withChain((chain) => {
        const fields = fieldsOf(event, masks, (text) => chain.key.mac("arguments", text));
        return this.#write(chain, event.type, { project, server }, fields);
      }),
    );
    return event as Receipt<Event>;
  }

  /** Throws now what `append` would throw later. */
  open(): void {
    this.#withChain(() => {});
  }

  #withChain<T>(work: (chain: OpenChain) => T): T {
    try {
      return withReserve(this.#options.stateRoot, () => work(this.#currentChain()));
    } catch (error) {
      if (error instanceof GateError && error.code === "usage") throw error;
      throw new GateError(
        "audit_unavailable",
        `The audit log in ${join(this.#options.stateRoot, LOG_DIRECTORY)} cannot be written, so nothing was done: ${messageOf(error)}`,
        "Free some space or fix its permissions, or point SOBA_GATE_HOME at a writable directory.",
      );
    }
  }

  close(): void {
    const chain = this.#chain;
    if (!chain) return;
    this.#chain = undefined;
    try {
      this.#write(chain, "close", {});
      fsyncSync(chain.descriptor);
      writeHead(this.#options.stateRoot, chain.name, chain.key, chain.records, true);
    } catch {
      // Every record is in place, and `audit verify` reports the chain as unfinished.
    } finally {
      closeSync(chain.descriptor);
    }
  }

  #currentChain(): OpenChain {
    const chain = this.#chain;
    const now = Date.now();
    // Writing to a file that was deleted succeeds, and records nothing.
    const deleted = chain && fstatSync(chain.descriptor).nlink === 0;
    if (deleted || (chain && (chain.bytes > LARGEST_FILE_BYTES || now - chain.openedAt > OLDEST_FILE_MS))) this.close();
    this.#chain ??= this.#openChain(now);
    return this.#chain;
  }

  #openChain(now: number): OpenChain {
    const { stateRoot, env } = this.#options;
    const retention = retentionOf(env);
    for (const directory of [LOG_DIRECTORY, HEAD_DIRECTORY]) privateDirectory(stateRoot, directory);
    const key = new ChainKey(stateRoot, true);
    const pruned = pruneWhenDue(stateRoot, key, retention);
    const name = newChainName(new Date(now).toISOString());
    const descriptor = openSync(logPath(stateRoot, name), "ax", 0o600);
    const chain = { name, key, descriptor, openedAt: now, bytes: 0, records: 0, mac: name };
    try {
      writeHead(stateRoot, name, key, 0, false);
      this.#write(chain, "open", { pid: process.pid, version: VERSION, ...(pruned > 0 && { pruned }) });
      return chain;
    } catch (error) {
      closeSync(descriptor);
      throw error;
    }
  }

  #write(chain: OpenChain, type: string, ...fields: object[]): AuditRecord {
    const record = Object.assign(
      { v: FORMAT_VERSION, seq: chain.records, time: new Date().toISOString(), type },
      ...fields,
    );
    const { line, mac } = chain.key.seal(chain.mac, printableJson(record));
    const bytes = Buffer.byteLength(line);
    if (writeSync(chain.descriptor, line) < bytes) {
      // Half a record would break the chain for the records that follow once there is room again.
      ftruncateSync(chain.descriptor, chain.bytes);
      throw new Error("The disk is full.");
    }
    chain.bytes += bytes;
    chain.records++;
    chain.mac = mac;
    return record;
  }
}
