/** Each shell's script only hands the typed words back to this command, so it never falls behind an upgrade. */
import type { Command, Option } from "commander";
import { GateError } from "../../../base/errors.js";
import type { Session } from "../../session.js";

const SCRIPTS: Readonly<Record<string, string>> = {
  bash: `_soba_gate() {
  local IFS=$'\\n'
  COMPREPLY=($(soba-gate completion bash -- "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null))
}
complete -o default -F _soba_gate soba-gate`,
  zsh: `#compdef soba-gate
_soba-gate() {
  local -a found=(\${(f)"$(soba-gate completion zsh -- "\${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _soba-gate ]]; then _soba-gate; else compdef _soba-gate soba-gate; fi`,
  fish: `function __soba_gate
  set -l word (commandline -ct)
  set -l found (soba-gate completion fish -- (commandline -opc)[2..] "$word" 2>/dev/null)
  if set -q found[1]; printf '%s\\n' $found; else; __fish_complete_path "$word"; end
end
complete -c soba-gate -f -a '(__soba_gate)'`,
};

/** A cloned project chooses its ids, and a shell would put this text on the command line. */
const PLAIN_WORD = /^[\w.-]+$/;

export async function completion(session: Session, shell: string, _: unknown, own: Command): Promise<undefined> {
  const script = Object.hasOwn(SCRIPTS, shell) ? SCRIPTS[shell] : undefined;
  if (!script) throw new GateError("usage", "There is no completion for that shell.", "Name bash, zsh or fish.");
  // Bash makes three words of --flag=value.
  const words = own.args.slice(1).filter((word) => word !== "=");
  const current = words.pop();
  if (current === undefined) return session.print(script, { script }, "verbatim");
  const ids = async (): Promise<string[]> => (await session.open().catch(() => {}))?.fleet.ids ?? [];
  const all = await candidates(own.parent as Command, words, current, ids);
  const found = all.filter((word) => word.startsWith(current) && PLAIN_WORD.test(word));
  return session.print(found.join("\n"), found, "verbatim");
}

async function candidates(
  program: Command,
  words: readonly string[],
  current: string,
  ids: () => Promise<string[]>,
): Promise<readonly string[]> {
  let command = program;
  let operands = 0;
  let awaitingValue: Option | undefined;
  const options = (): Option[] => [...command.createHelp().visibleOptions(command), ...program.options];
  for (const word of words) {
    if (word === "--") return [];
    const subcommand = operands === 0 && command.commands.find((each) => each.name() === word);
    if (awaitingValue) {
      // --project and --config say whose ids are meant.
      if (program.options.includes(awaitingValue)) program.setOptionValue(awaitingValue.attributeName(), word);
      awaitingValue = undefined;
    } else if (word.startsWith("-")) awaitingValue = options().find(({ long, required }) => required && long === word);
    else if (subcommand) command = subcommand;
    else operands++;
  }
  if (awaitingValue) return awaitingValue.flags.endsWith("<id>") ? ids() : (awaitingValue.argChoices ?? []);
  if (current.startsWith("-")) return [...new Set(options().flatMap(({ long }) => long ?? []))];
  if (command.commands.length > 0) return command.commands.map((each) => each.name());
  const expected = command.registeredArguments;
  const operand = (expected[operands] ?? expected.find(({ variadic }) => variadic))?.name();
  if (operand === "shell") return Object.keys(SCRIPTS);
  return operand === "id" && command.name() !== "add" ? ids() : [];
}
