// Keeps a report within what `POST /v1/verify` and the page accept.
import { Buffer } from "node:buffer";
import type { Report, StepResult } from "../schema/report.ts";

/** The service's limits, less a margin for the envelope and the viewer. */
export const MAX_VERIFY_BODY = { byteCount: 250 * 2 ** 20, tokenCount: 12_900_000 };

/** The details that `verify` does not require, in the order in which they are omitted. */
const OPTIONAL_DETAILS: [name: string, omitDetail: (result: StepResult) => StepResult][] = [
  [
    "timeline.percentiles",
    ({ timeline: { percentiles: _, ...timeline }, ...result }) => ({ ...result, timeline }),
  ],
  ["tail", ({ tail: _, ...result }) => result],
  [
    "server.samples",
    (result) => ({ ...result, server: result.server && { ...result.server, samples: [] } }),
  ],
  ["by_model", ({ by_model: _, ...result }) => result],
  ["ramp", ({ ramp: _, ...result }) => result],
];

/** The size of a request body that holds the signed `report` as a JSON string. */
export function measureVerifyBody({ results, ...fields }: Report): typeof MAX_VERIFY_BODY {
  const size = { byteCount: 0, tokenCount: 0 };
  // The JSON of the whole report may exceed the maximum length of a string.
  for (const part of [fields, ...results]) {
    const json = JSON.stringify(part), escaped = JSON.stringify(json);
    // The envelope's payload is a second copy, in base64.
    size.byteCount += Buffer.byteLength(escaped) + Buffer.byteLength(json) * 4 / 3;
    size.tokenCount += escaped.match(/[,[{\\]/g)!.length;
  }
  return size;
}

/** Omits `OPTIONAL_DETAILS` from every step until `report` is within `limit`, and adds a note. */
export function limitReportSize(report: Report, limit = MAX_VERIFY_BODY): Report {
  const omittedNames: string[] = [];
  let { results } = report;
  for (const [name, omitDetail] of OPTIONAL_DETAILS) {
    const { byteCount, tokenCount } = measureVerifyBody({ ...report, results });
    if (byteCount <= limit.byteCount && tokenCount <= limit.tokenCount) break;
    results = results.map(omitDetail);
    omittedNames.push(name);
  }
  if (omittedNames.length === 0) return report;
  const note = `to stay within the size limit of a report, its steps omit ${
    omittedNames.join(", ")
  }; results.jsonl has every request`;
  return { ...report, results, notes: [...report.notes, note] };
}
