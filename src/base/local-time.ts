/** Times for a person, by this machine's clock. Records and JSON stay in UTC. */

export interface LocalTime {
  readonly day: string;
  readonly time: string;
}

export function localTime(when: string | number): LocalTime {
  const date = new Date(when);
  // A damaged record may hold any text.
  const shifted = new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toJSON() ?? "";
  return { day: shifted.slice(0, 10), time: shifted.slice(11, 19) };
}

/** Today's date is left out. */
export function shortTime(when: string): string {
  const { day, time } = localTime(when);
  return day === localTime(Date.now()).day ? time : `${day} ${time}`;
}
