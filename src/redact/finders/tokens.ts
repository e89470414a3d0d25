/** Tokens that say who issued them. There is no rule on length or entropy alone. */
import { matchAt, type Range } from "../ranges.js";
import { readsAsWords } from "../words.js";

/** Forms that nothing else has. */
const SHAPES: Readonly<Record<string, string>> = {
  github: String.raw`gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}`,
  gitlab: String.raw`gl(?:pat|dt|rt|ptt|cbt|oas|ft|ffct|soat|imt|agent)-[\w-]{16,}(?:\.[\w-]+){0,2}`,
  slack: String.raw`xox[a-z](?:\.xox[a-z])?-[\w-]{8,}|xapp-\d-[\w-]{10,}`,
  openAiAndAnthropic: String.raw`sk-(?:(?:ant|proj|svcacct|admin|or)-[\w-]{16,}|[A-Za-z0-9]{20,})`,
  aws: String.raw`A(?:[KSB]IA|CCA|3T[A-Z0-9])[A-Z0-9]{16}\b`,
  google: String.raw`AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}|1//0[\w-]{30,}|4/0A[\w-]{30,}`,
  stripe: `[sr]k_(?:live|test|prod)_[A-Za-z0-9]{10,}|whsec_[A-Za-z0-9+/=]{16,}`,
  npmAndHuggingFace: "(?:npm|hf)_[A-Za-z0-9]{30,}",
  sendGrid: String.raw`SG\.[\w-]{16,64}\.[\w-]{16,}`,
  linear: "lin_(?:api|oauth)_[A-Za-z0-9]{20,}",
  jwt: String.raw`(?<!-)eyJ[\w-]{8,}\.[\w-]*(?:\.[\w-]+){0,3}`,
  airtable: String.raw`pat[A-Za-z0-9]{14}\.[a-f0-9]{64}`,
  harness: String.raw`[ps]at\.[\w-]{22}\.\w{24}\.\w{20}`,
  mailgun: String.raw`key-[a-f0-9]{32}\b`,
  settleMint: "sm_[aps]at_[A-Za-z0-9]{16,}",
  twilio: String.raw`SK[a-fA-F0-9]{32}\b`,
  octopus: String.raw`API-[A-Z0-9]{26,}\b`,
  onePassword: "A3-[A-Z0-9]{6}-[A-Z0-9-]{29,}",
  databricks: String.raw`dapi[a-f0-9]{32}(?:-\d)?`,
  cloudflare: String.raw`v1\.0-[a-f0-9]{24}-[a-f0-9]{64,}`,
  inBase64: "(?:ABSK|AKCp|cmVmd|eyJrIjoi|ZXlKaGJHY2lPaU|EAA[ACM])[A-Za-z0-9+/_-]{56,}={0,2}",
};

/** Beginnings that a name could have too, so that they count only before twenty characters that are no words. */
const PREFIXES = `
  AGE-SECRET-KEY-1 AQVN ATATT3 ATBB CCIPAT_ CFPAT- CLOJARS_ EZAK EZTK FLWSECK- FLWSECK_TEST- GR1348941 HRKU- LTAI NRAK- NRII- PMAK-
  api_org_ bedrock-api-key- bkua_ ctx7sk- dckr_oat_ dckr_pat_ dnkey- doo_v1_ dop_v1_ dor_v1_ dp.ct. dp.pt. dp.sa. dp.st. dt0c01.
  duffel_live_ duffel_test_ figd_ fio-u- fm1a_ fm1r_ fm2_ fo1_ glc_ glsa_ gsk_ hvb. hvr. hvs. ico- jina_ lsv2_pt_ lsv2_sk_ napi_ nfp_
  ntn_ nvapi- ops_eyJ p8e- pat-eu1- pat-na1- pcsk_ phx_ pnu_ pplx- pscale_oauth_ pscale_pw_ pscale_tkn_ pul- pypi-Ag r8_ rdme_ rnd_
  rubygems_ s-s4t2 sb_secret_ sbp_ sgp_ sha256~ shippo_live_ shippo_test_ shpat_ shpca_ shppa_ shpss_ sk- sk_ sl.B sl.u. sntrys_ sntryu_
  sq0atp- sq0csp- sqa_ sqp_ squ_ tfp_ tk-us- tskey- tvly- xai- xkeysib- xsmtpsib-`
  .trim()
  .split(/\s+/);

const prefixed = PREFIXES.map((prefix) => prefix.replaceAll(".", "\\.")).join("|");
const TOKEN = new RegExp(
  String.raw`\b(?:${Object.values(SHAPES).join("|")}|(?:${prefixed})([\w-][\w+/=-]{19,}(?:\.[\w+/=-]{5,}){0,2}|\w[\w.=-]{31,}))`,
  "g",
);

/** Tokens whose mark is in the middle or at the end: Azure, Telegram, Terraform and Mailchimp. The group is their start. */
const MARKED =
  /Q~(?<=([\w~.]{3}\d)Q~)[\w~.-]{31,34}|:A(?<=(\d{8,12}):A)[\w-]{34}(?![\w-])|\.atlasv1\.(?<=(\w{14}).{9})[\w=-]{60,}|-us(?<=\b([a-f\d]{32})-us)\d\d?\b/g;

export function findTokens(text: string): Range[] {
  const ranges: Range[] = [];
  for (let token = matchAt(TOKEN, text, 0); token; token = TOKEN.exec(text))
    if (token[1] === undefined || !isName(token[1])) ranges.push([token.index, TOKEN.lastIndex]);
  for (let token = matchAt(MARKED, text, 0); token; token = MARKED.exec(text))
    ranges.push([token.index - token.slice(1).join("").length, MARKED.lastIndex]);
  return ranges;
}

/** A name may run into a token, as in `sk-learn-examples/ghp_…`, so one long random part is enough to make it none. */
function isName(text: string): boolean {
  return readsAsWords(text) && (text.match(/[A-Za-z\d]{20,}/g) ?? []).every(readsAsWords);
}
