import { type Command, InvalidArgumentError } from "commander";
import { parseNumber, ValueSyntaxError } from "../schema/value_syntax.ts";
import { createInputError, RunbindError } from "../util/error.ts";

/** Adapts a parser of manifest values to commander, whose error names the flag. */
export function createFlagParser<Value>(parse: (text: string) => Value): (text: string) => Value {
  return (text) => {
    try {
      return parse(text);
    } catch (error) {
      if (!(error instanceof ValueSyntaxError)) throw error;
      throw new InvalidArgumentError(`It ${error.message}.`);
    }
  };
}

/** Parses a flag's value as a number; the schema that receives it checks the range. */
export const parseNumberFlag: (text: string) => number = createFlagParser(parseNumber);

/** Collects the values of a repeatable flag. */
export function collectRepeatedFlag(value: string, previous: string[] = []): string[] {
  return [...previous, value];
}

export function throwFlagError(message: string): never {
  throw createInputError("invalid_flag", message);
}

/** Rebuilds a validation error's message, with `formatPath` naming the flag of each problem. */
export function attributeProblems(
  error: unknown,
  formatPath: (path: string) => string,
  code = "invalid_flag",
): unknown {
  if (!(error instanceof RunbindError) || error.problems.length === 0) return error;
  const lines = error.problems.map(({ path, message }) => `${formatPath(path)} ${message}`);
  return createInputError(code, lines.join("; "), error.problems).withAdvice(...error.advice);
}

/** Adds one flag per entry of `helpByUsage`. The flags take numbers unless `parse` is specified. */
export function addFlags(
  command: Command,
  helpByUsage: Record<string, string>,
  parse: (text: string) => unknown = parseNumberFlag,
): Command {
  for (const [usage, help] of Object.entries(helpByUsage)) command.option(usage, help, parse);
  return command;
}

export function addKeyFlag(command: Command): Command {
  const help = "a trusted public key, or its file: PEM or JWK; repeatable";
  return command.option("--key <public>", help, collectRepeatedFlag);
}
