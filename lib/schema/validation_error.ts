import { createInputError, type Problem, type RunbindError } from "../util/error.ts";

export const MAX_PROBLEMS = 50;

export function createValidationError(
  code: string,
  label: string,
  allProblems: Problem[],
): RunbindError {
  const problems = allProblems.slice(0, MAX_PROBLEMS);
  const details = problems.map(({ path, message }) => `${path || label} ${message}`).join("; ");
  return createInputError(code, `${label} is not valid: ${details}`, problems);
}
