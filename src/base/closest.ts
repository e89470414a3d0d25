/** The candidate that `typed` is most likely a slip for, if any is near enough. */
export function closest(typed: string, candidates: readonly string[]): string | undefined {
  const plain = (text: string): string => text.toLowerCase().replace(/[-_ ]/g, "");
  const wanted = plain(typed.slice(0, 100));
  let best: string | undefined;
  let least = Math.min(Math.floor(wanted.length / 4) + 1, 3) + 1;
  for (const candidate of candidates) {
    const name = plain(candidate);
    const edits = Math.abs(name.length - wanted.length) < least ? distance(wanted, name) : least;
    if (edits < least && edits < name.length) {
      best = candidate;
      least = edits;
    }
  }
  return best;
}

/** Edits between two words, where swapping two neighbours counts as one. */
export function distance(a: string, b: string): number {
  let twoAbove: number[] = [];
  let above = Array.from({ length: b.length + 1 }, (_, column) => column);
  for (let i = 1; i <= a.length; i++) {
    const row = [i];
    for (let j = 1; j <= b.length; j++) {
      const swapped = a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1] ? twoAbove[j - 2] : undefined;
      const steps = [above[j], row[j - 1], swapped].map((cost) => (cost ?? Number.POSITIVE_INFINITY) + 1);
      row.push(Math.min(...steps, (above[j - 1] as number) + (a[i - 1] === b[j - 1] ? 0 : 1)));
    }
    twoAbove = above;
    above = row;
  }
  return above[b.length] as number;
}
