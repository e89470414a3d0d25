/** Which of a call's arguments say where it goes. An answer for one recipient holds only while all of them stay the same. */

import type { Leaf } from "../../redact/layout.js";
import { isWebAddress, setOf, wordsIn } from "./effects.js";

const ADDRESSEES = setOf(
  "to cc bcc recipient recipients receiver participants attendees invitees guests url uri webhook",
);
const DESTINATIONS = setOf(`
  email emails address addresses phone members user users username assignee assignees reviewers channel channels chat
  room conversation group team owner org organization repo repository project workspace account iban payee customer
  destination target bucket database host
`);
const TEXTS = setOf("body text subject title content message description summary comment note html markdown");
const EMPTY = ['""', "[]", "{}", "null"];
const EMAIL_ADDRESS = /^"[^\s@]+@[^\s@]+"$/;

/** A leaf's value is JSON. */
export function isRecipient([path, value]: Leaf): boolean {
  if (EMPTY.includes(value)) return false;
  const isAddress = EMAIL_ADDRESS.test(value) || (isWebAddress(value.slice(1)) && !value.includes(" "));
  return isAddress || wordsIn(path).some((word) => ADDRESSEES.has(word) || DESTINATIONS.has(word));
}

/** Those who get it, then other recipients, such as the account that it goes through, then the rest. */
export function recipientsFirst(values: readonly Leaf[]): Leaf[] {
  const rankOf = (leaf: Leaf): number => {
    if (!isRecipient(leaf)) return 2;
    return wordsIn(leaf[0]).some((word) => ADDRESSEES.has(word)) ? 0 : 1;
  };
  const ranked = values.map((leaf) => ({ leaf, rank: rankOf(leaf) }));
  return ranked.sort((a, b) => a.rank - b.rank).map(({ leaf }) => leaf);
}

/**
 * What an answer for this recipient is bound to, which is nothing if the call names none. An argument of any name may be
 * another, so only the text of the message is left free. For a tool that only fetches, all pages of a site are one.
 */
export function recipientsIn(values: readonly Leaf[], bySite: boolean): Leaf[] {
  if (!values.some(isRecipient)) return [];
  const isFree = ([path, value]: Leaf): boolean =>
    EMPTY.includes(value) || TEXTS.has(wordsIn(path).at(-1) ?? "") || (bySite && !value.startsWith('"'));
  const bound = recipientsFirst(values).filter((leaf) => isRecipient(leaf) || !isFree(leaf));
  return bound.map(([path, value]) => [path, (bySite && siteIn(value)) || value]);
}

/** Only for a URL that every parser reads alike. */
function siteIn(value: string): string | undefined {
  const [, origin] = /^"(https?:\/\/[a-z\d.-]+(?::\d+)?)(?:[/?#][^\s\\]*)?"$/.exec(value) ?? [];
  return origin && `"${origin}"`;
}
