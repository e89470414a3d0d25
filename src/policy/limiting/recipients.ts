/** Which of a call's arguments say where it goes. An answer for one recipient holds only while all of them stay the same. */

import type { Leaf } from "../../redact/layout.js";
import { isWebAddress, wordsIn } from "./effects.js";

const RECIPIENT_WORDS = new Set(
  `to cc bcc recipient recipients receiver email emails address addresses phone participants attendees invitees members
  user users username assignee assignees reviewers channel channels chat room conversation group team owner org
  organization repo repository project workspace account iban payee customer destination target bucket database host
  url uri webhook visibility public private`.split(/\s+/),
);
const EMPTY = ['""', "[]", "{}", "null"];
const EMAIL_ADDRESS = /^"[^\s@]+@[^\s@]+"$/;

/** A leaf's value is JSON. */
export function isRecipient([path, value]: Leaf): boolean {
  if (EMPTY.includes(value)) return false;
  return (
    wordsIn(path).some((word) => RECIPIENT_WORDS.has(word)) ||
    EMAIL_ADDRESS.test(value) ||
    isWebAddress(value.slice(1, -1))
  );
}

/** `bySite` is for a tool that only fetches: all pages of one site are then one recipient. */
export function recipientsIn(values: readonly Leaf[], bySite: boolean): Leaf[] {
  return values.filter(isRecipient).map(([path, value]) => [path, (bySite && siteIn(value)) || value]);
}

/** Only for a URL that every parser reads alike. */
function siteIn(value: string): string | undefined {
  const [, origin] = /^"(https?:\/\/[a-z\d.-]+(?::\d+)?)(?:[/?#][^\s\\]*)?"$/.exec(value) ?? [];
  return origin && `"${origin}"`;
}
