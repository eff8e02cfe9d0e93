import type { Advice } from "./advice.ts";

/** The category of an error. The CLI maps it to an exit status, the service to an HTTP status. */
export type ErrorKind =
  | "input"
  | "too_large"
  | "not_found"
  | "timeout"
  | "conflict"
  | "unauthorized"
  | "forbidden"
  | "busy"
  | "check"
  | "engine"
  | "storage"
  | "internal";

/** One validation failure in a document, located by a dotted path or a line number. */
export interface Problem {
  /** For example `workload.requests`. */
  path: string;
  /** Completes a sentence that starts with `path`. */
  message: string;
}

/** A field whose value differs between a report and the baseline. Null means not set. */
export interface FieldDifference {
  /** The 1-based index of the report; the baseline is report 1. */
  report: number;
  /** A dotted manifest path, such as `workload.synthetic.input_tokens`. */
  field: string;
  /** The value in the baseline. */
  baseline_value: unknown;
  /** The value in the report with index `report`. */
  value: unknown;
}

/** A serializable error, for transfer between threads or processes. */
export interface ErrorData {
  kind: ErrorKind;
  code: string;
  message: string;
  problems: Problem[];
  advice: Advice[];
  differences?: FieldDifference[];
}

/** The only error type that runbind throws deliberately. `code` is stable; `message` may change. */
export class RunbindError extends Error {
  /** Identifies the class after serialization. */
  override readonly name = "RunbindError";
  /** Changes that may resolve the error. */
  advice: Advice[] = [];
  /** Set only if `code` is `workload_mismatch`. */
  declare differences?: FieldDifference[];

  /** `problems` lists the invalid fields of a document, if any. */
  constructor(
    readonly kind: ErrorKind,
    readonly code: string,
    message: string,
    readonly problems: Problem[] = [],
  ) {
    super(message);
  }

  /** Replaces `advice` and returns this error. */
  withAdvice(...advice: Advice[]): this {
    this.advice = advice;
    return this;
  }
}

/** An error in user input: exit status 2, or HTTP 4xx. */
export function createInputError(
  code: string,
  message: string,
  problems?: Problem[],
): RunbindError {
  return new RunbindError("input", code, message, problems);
}

export function getErrorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The message of an I/O error, without the error number, operation and path that Deno appends. */
export function getOsErrorCause(error: unknown): string {
  return getErrorMessage(error).split(/ \(os error|: /)[0];
}

export function toErrorData(error: unknown): ErrorData {
  const { kind, code, message, problems, advice, differences } = error instanceof RunbindError
    ? error
    : new RunbindError("internal", "internal", getErrorMessage(error));
  return { kind, code, message, problems, advice, ...differences && { differences } };
}

export function restoreError(data: ErrorData): RunbindError {
  const { kind, code, message, problems, advice, differences } = data;
  const error = new RunbindError(kind, code, message, problems).withAdvice(...advice);
  return Object.assign(error, differences && { differences });
}
