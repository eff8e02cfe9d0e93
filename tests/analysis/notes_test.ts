import { createResultNotes } from "../../lib/analysis/notes.ts";
import { assert, test } from "../support/test.ts";
import { createStepResult, createSyntheticReport } from "../web/synthetic_report.ts";

const { report } = await createSyntheticReport();
const result = createStepResult("a", 0, 4, 40);

const getNotes = (overrides) =>
  createResultNotes({ ...report, capacity: undefined, results: [{ ...result, ...overrides }] })
    .join("\n");

test("unsent requests are attributed to earlier turns only in a workload with sessions", () => {
  const requests = { ...result.requests, planned: result.requests.planned + 2 };
  const overrides = { load: { rate: 5 }, requests };
  assert.match(
    getNotes({ ...overrides, sessions: null }),
    /before 2 of the \d+ planned requests were due: they are excluded/,
  );
  assert.match(
    getNotes({ ...overrides, sessions: { started: 1 } }),
    /before 2 of the \d+ planned turns were due, because each waits for the previous turn/,
  );
});

test("the note on unused concurrency agrees in number with its count", () => {
  const getPeakNotes = (peak_in_flight) =>
    getNotes({
      load: { concurrency: 4 },
      sessions: null,
      client: { ...result.client, peak_in_flight },
    });
  assert.match(getPeakNotes(1), /at most 1 request was in flight/);
  assert.match(getPeakNotes(2), /at most 2 requests were in flight/);
});
