/** One approved server's image: what a start, `update` and `lock` ask of its store. */

import type { Install } from "../../gate/start/install.js";
import type { Reference } from "../../policy/container/reference.js";
import { lockToFollow } from "../following-lock.js";
import type { Pulled, Wish } from "./store.js";
import { type ImageStore, imageStoreOf } from "./store.js";

export class ServerImage {
  readonly store: ImageStore;
  readonly #wish: Wish;

  constructor(reference: Reference, install: Install) {
    this.store = imageStoreOf(install.project, install.proposal.entry.id);
    const locked = lockToFollow(install, { reference })?.version;
    // A digest in the entry is what was approved, whatever a lock says.
    this.#wish = { reference, install, locked: reference.version.startsWith("@") ? undefined : locked };
  }

  ensure(): Promise<Pulled> {
    return this.store.ensure(this.#wish);
  }

  update(): Promise<Pulled> {
    return this.store.update(this.#wish);
  }

  /** Nothing is pulled. */
  newest(): Promise<Pick<Pulled, "digest">> {
    return this.store.newest(this.#wish);
  }
}
