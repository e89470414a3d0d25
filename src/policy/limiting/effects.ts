/**
 * What a call to a tool does, as far as the tool's name and parameters tell. What is unclear acts. This is for honest
 * servers, whose names mean what they say. A description or an annotation decides nothing.
 */

import { isRecord } from "../../base/values.js";
import type { ToolDefinition } from "../pins.js";

/** `fetches` reads from an address that the call chooses. `edits` changes files that the server is given by path. */
export type Effect = "reads" | "fetches" | "edits" | "acts";

type Schema = ToolDefinition["inputSchema"];

interface Parameter {
  readonly words: readonly string[];
  readonly schema: Schema;
}

export const setOf = (words: string): ReadonlySet<string> => new Set(words.trim().split(/\s+/));

const READ_VERBS = setOf(`
  get read search find fetch retrieve describe lookup show inspect browse grep echo whoami ping calculate compare
  estimate validate summarize summarise analyze analyse explain
`);
/** These are nouns too, so `issues_list` reads, and `archive_list` may not. */
const READ_NOUNS = setOf("list ls view query check count preview diff");
/** These say so only as a name's last word, as in `git_status`. */
const READ_ENDINGS = setOf(`
  status info details history log logs blame stats statistics metadata schema tree summary replies help docs documentation
`);
/** These read only if the call names an address. */
const VISIT_VERBS = setOf("navigate visit goto scrape crawl extract convert");
/** Wherever one of these stands in a name, the tool acts. */
const ACT_VERBS = setOf(`
  create add insert append put write save upload import new update edit modify patch set upsert replace rename move
  copy delete remove drop destroy purge erase clear truncate prune send reply forward submit publish notify pay buy
  sell cancel approve reject accept decline mark assign unassign enable disable toggle execute exec eval evaluate
  invoke apply reset restore revert restart kill terminate revoke subscribe unsubscribe manage sync generate
  acknowledge dismiss consume pop dequeue complete transition migrate alter flush wipe duplicate reorder
`);
/** As a name's first word these are verbs, so `get_post` reads, and `post_search_result` does not. */
const LEADING_ACTS = setOf(`
  post push deploy run start stop trigger transfer reserve share invite grant close lock unlock star follow join leave
  install rollback refund charge sign rotate refresh resolve pin format
`);
/** These are as often nouns, so `commit_search` reads, and `commit_status` may not. */
const ACT_NOUNS = setOf(`
  comment commit merge pull release build order book schedule archive open tag label like vote change email mail
  message call report request review record store flag log
`);
const CONJUNCTIONS = setOf("and or then");
/** `check_in` and `check_item` change something, and so can a query in a language of its own. */
const NOT_READS = /\bcheck ((in|out|off|item)\b|task$)|\bquery( (sql|db|database|graphql|cypher)\b|$)/;
const QUERIES_ONLY = /\bquery (docs|documentation|knowledge|logs|metrics)\b/;

const FILE_NOUNS = setOf("file files directory directories folder folders dir");
const FILE_VERBS = setOf("write edit create append move copy rename delete remove patch make");
const LOCAL_GIT = /^git (add|commit|reset|checkout|stash|init|create branch|branch|merge|rebase|tag|restore)$/;
const PATH_WORDS = setOf("path paths source destination");
/** With one of these, a path is a path in a service. */
const PLACES_ELSEWHERE = setOf("owner repo repository bucket branch project id host remote container pod");

const ADDRESS_WORDS = setOf("url urls uri uris href link links endpoint webhook");
const HOST_NAMES = setOf("host hostname domain website ip");
const PAYLOADS = setOf("body content payload data message value values amount recipient recipients");
const PROGRAMS = setOf("sql statement cypher script");
const SELECTORS = setOf("action operation op method command cmd");
const MOST_PARAMETERS = 500;
const MOST_ALTERNATIVES = 20;

export function proposedEffect({ name, inputSchema }: Pick<ToolDefinition, "name" | "inputSchema">): Effect {
  const words = wordsIn(name);
  const parameters = ownParameters(inputSchema);
  const takesAddress = allParameters(inputSchema).some(isAddress);
  if (!takesAddress && editsFiles(words, parameters)) return "edits";
  const reading = readingIn(words, takesAddress);
  if (!reading || parameters.some(makesItAct)) return "acts";
  const takesAnyQuery = words.includes("query") && parameters.some((each) => each.words.join() === "query");
  if (reading === "noun" && takesAnyQuery && !QUERIES_ONLY.test(words.join(" "))) return "acts";
  // Only a verb that opens the name is beyond doubt, and an address can be sent anything.
  const isDoubtful = reading !== "opening verb" || takesAddress;
  if (isDoubtful && parameters.some((each) => isOneOf(PAYLOADS, each) || selectsAnAct(each))) return "acts";
  return takesAddress ? "fetches" : "reads";
}

/** `listS3Buckets`, `API-get-user` and `issues.list` as lower-case words. */
export function wordsIn(name: string): string[] {
  return (name.match(/[A-Z]?[a-z]+\d*|[A-Z]+\d*(?![a-z])|\d+|[^\p{ASCII}]+/gu) ?? []).map((word) => word.toLowerCase());
}

export function isWebAddress(text: string): boolean {
  return /^\s*(https?|wss?|ftps?):[/\\]/i.test(text);
}

/** By which kind of word the name says that it only reads, if it does. */
function readingIn(words: readonly string[], takesAddress: boolean): "opening verb" | "verb" | "noun" | undefined {
  const isReadVerb = (word: string): boolean => READ_VERBS.has(word) || (takesAddress && VISIT_VERBS.has(word));
  const isReading = (word: string, at: number): boolean =>
    isReadVerb(word) || READ_NOUNS.has(word) || (at === words.length - 1 && READ_ENDINGS.has(word));
  const goesOn = words.some((word, at) => CONJUNCTIONS.has(word) && !isReading(words[at + 1] ?? "", at + 1));
  if (goesOn || words.some((word) => ACT_VERBS.has(word))) return undefined;
  // `resolve_library_id` looks one up, and `resolve_issue` does not.
  if (words.includes("resolve") && words.at(-1) === "id") return "verb";
  const first = words.findIndex(isReading);
  const [before, word, after] = [words.slice(0, first), words[first], words.slice(first + 1)];
  if (word === undefined || LEADING_ACTS.has(before[0] ?? "")) return undefined;
  const followsAnAct = before.some((each) => LEADING_ACTS.has(each) || ACT_NOUNS.has(each));
  const listsThings = word === "list" && !followsAnAct && after.some((each) => each.endsWith("s"));
  if (isReadVerb(word) || listsThings) return first === 0 ? "opening verb" : "verb";
  return followsAnAct || LEADING_ACTS.has(after.at(-1) ?? "") || NOT_READS.test(words.join(" ")) ? undefined : "noun";
}

function editsFiles(words: readonly string[], parameters: readonly Parameter[]): boolean {
  if (LOCAL_GIT.test(words.join(" "))) return true;
  const named = (set: ReadonlySet<string>): boolean =>
    parameters.some((each) => each.words.some((word) => set.has(word)));
  const [verb = "", ...rest] = words;
  return FILE_VERBS.has(verb) && FILE_NOUNS.has(rest.at(-1) ?? "") && named(PATH_WORDS) && !named(PLACES_ELSEWHERE);
}

function isAddress(parameter: Parameter): boolean {
  const { words, schema } = parameter;
  if (schema.type === "boolean" || schema.enum) return false;
  return ADDRESS_WORDS.has(words.at(-1) ?? "") || isOneOf(HOST_NAMES, parameter) || schema.format === "uri";
}

/** A program to run, or a switch such as `mark_as_read`. */
function makesItAct(parameter: Parameter): boolean {
  const { words, schema } = parameter;
  const isSwitch = schema.type === "boolean" && ["create", "delete", "mark", "send"].includes(words[0] ?? "");
  return isSwitch || isOneOf(PROGRAMS, parameter);
}

/** Such as `action`, unless all that it can be is a read. */
function selectsAnAct(parameter: Parameter): boolean {
  const { enum: choices } = parameter.schema;
  if (!isOneOf(SELECTORS, parameter)) return false;
  return !Array.isArray(choices) || !choices.every((choice) => readingIn(wordsIn(String(choice)), false));
}

function isOneOf(names: ReadonlySet<string>, { words }: Parameter): boolean {
  return names.has(words.join(""));
}

/** Many servers wrap all of a tool's parameters in one object. */
function ownParameters(root: Schema): Parameter[] {
  const parameters = parametersOf(root, root);
  const [only, second] = parameters;
  return only && !second ? [only, ...parametersOf(only.schema, root)] : parameters;
}

function allParameters(root: Schema): Parameter[] {
  const all = parametersOf(root, root);
  // A schema can refer to itself, so this goes by a count and not by depth.
  for (const { schema } of all) if (all.length < MOST_PARAMETERS) all.push(...parametersOf(schema, root));
  return all;
}

/** Those of the object itself, of a list's items, and of its alternatives. */
function parametersOf(given: Schema, root: Schema): Parameter[] {
  const schema = resolved(given, root);
  const shapes = [schema, schema.items, schema.anyOf, schema.oneOf, schema.allOf].flat().filter(isRecord);
  return shapes.slice(0, MOST_ALTERNATIVES).flatMap((shape) => {
    const { properties } = resolved(shape, root);
    return Object.entries(isRecord(properties) ? properties : {})
      .slice(0, MOST_PARAMETERS)
      .map(([name, inner]) => ({ words: wordsIn(name), schema: isRecord(inner) ? resolved(inner, root) : {} }));
  });
}

function resolved(schema: Schema, root: Schema): Schema {
  const [, group = "", name = ""] = /^#\/([^/]+)\/([^/]+)$/.exec(String(schema.$ref)) ?? [];
  const definitions = root[group];
  return isRecord(definitions) && isRecord(definitions[name]) ? definitions[name] : schema;
}
