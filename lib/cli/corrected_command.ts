import { isCredentialHeader } from "../schema/credentials.ts";
import type { Advice } from "../util/advice.ts";
import { escapeShellArgument } from "../util/shell.ts";
import { formatFlag } from "./advice_flags.ts";
import { parseHeaderFlags } from "./engine_headers.ts";

function maskHeaderFlag(text: string): string {
  const [{ engine, name, value }] = parseHeaderFlags([text]);
  return isCredentialHeader(name, value) ? `${engine ? `${engine}=` : ""}${name}: VALUE` : text;
}

/** The command of `args` with the required advice, or undefined if none is required. */
export function formatCorrectedCommand(args: string[], advice: Advice[] = []): string | undefined {
  const flags = advice.filter(({ required }) => required)
    .map(({ field, value, engine }) => formatFlag(field, value, engine));
  if (flags.length === 0) return undefined;
  const words = args.flatMap((word) => /^(--header)=(.*)$/s.exec(word)?.slice(1) ?? word)
    .map((word, index, words) => words[index - 1] === "--header" ? maskHeaderFlag(word) : word)
    .map((word) => /^[\w%+,./:=@-]+$/.test(word) ? word : escapeShellArgument(word));
  return ["runbind", ...words, ...flags].join(" ");
}
