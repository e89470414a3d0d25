/** The patterns of `permissions.hide`, which read as in `.gitignore`. No pattern can make matching take long. */

/** `undefined` stands for any number of items. */
type Steps = readonly (((item: string) => boolean) | undefined)[];

/** The matcher takes a path from the project's root, with a slash before it. */
export function matcherOf(patterns: readonly string[]): (path: string) => boolean {
  const all = patterns.map((pattern): Steps => {
    const names = pattern.split("/").filter((name) => name !== "" && name !== ".");
    const anywhere = !pattern.replace(/\/+$/, "").includes("/");
    return [...(anywhere ? ["**"] : []), ...names].map((name) => (name === "**" ? undefined : nameMatcher(name)));
  });
  return (path) => all.some((steps) => follows(steps, path.split("/").slice(1)));
}

function nameMatcher(pattern: string): (name: string) => boolean {
  const steps = (pattern.match(/\[[!^]?[^\]]+\]|\\?./gsu) ?? []).map((token): Steps[number] => {
    if (token === "*") return undefined;
    if (token === "?") return () => true;
    if (!/^\[./.test(token)) return (character) => character === token.replace(/^\\(?=.)/, "");
    const negated = /^\[[!^]/.test(token);
    const ranges = [...token.slice(negated ? 2 : 1, -1).matchAll(/(.)(?:-(.))?/gsu)];
    return (character) => ranges.some(([, from = "", to = from]) => from <= character && character <= to) !== negated;
  });
  return (name) => follows(steps, [...name]);
}

/** Only the latest wildcard ever needs another try. */
function follows(steps: Steps, items: readonly string[]): boolean {
  let step = 0;
  let item = 0;
  let wildcard = -1;
  let resumeAt = 0;
  while (item < items.length) {
    if (step < steps.length && !steps[step]) {
      wildcard = step++;
      resumeAt = item;
    } else if (steps[step]?.(items[item] as string)) {
      step++;
      item++;
    } else if (wildcard < 0) {
      return false;
    } else {
      step = wildcard + 1;
      item = ++resumeAt;
    }
  }
  return steps.slice(step).every((each) => !each);
}
