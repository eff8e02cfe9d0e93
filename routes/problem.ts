import { STATUS_CODES } from "node:http";
import type { Context } from "hono";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import { appendAdvice } from "../lib/util/advice.ts";
import { type ErrorKind, toErrorData } from "../lib/util/error.ts";
import type { ProblemDocument } from "../lib/schema/api.ts";

const STATUS_BY_KIND: Record<ErrorKind, number> = {
  input: 400,
  unauthorized: 401,
  forbidden: 403,
  not_found: 404,
  timeout: 408,
  conflict: 409,
  too_large: 413,
  check: 422,
  engine: 422,
  busy: 429,
  internal: 500,
  storage: 507,
};

const HEADERS_BY_STATUS: Partial<Record<number, Record<string, string>>> = {
  401: { "WWW-Authenticate": "Bearer" },
  429: { "Retry-After": "5" },
};

export function toProblemDocument(error: unknown, status?: number): ProblemDocument {
  const { kind, code, message, problems, advice, differences } = toErrorData(error);
  status ??= STATUS_BY_KIND[kind];
  // The message of an internal error may contain a server path, so it is only logged.
  const detail = kind === "internal"
    ? "an internal error; the service's log has the cause"
    : appendAdvice(message, advice);
  const title = STATUS_CODES[status]!;
  return { type: "about:blank", title, status, detail, code, problems, advice, differences };
}

/** Keeps the headers already set on `c`, such as the `Location` of a failed `wait=true` run. */
export function sendProblem(c: Context, problem: ProblemDocument): Response {
  return c.body(JSON.stringify(problem), problem.status as ContentfulStatusCode, {
    "Content-Type": "application/problem+json",
    ...HEADERS_BY_STATUS[problem.status],
  });
}
