import {
  formatCount,
  formatCountWithNoun,
  formatDuration,
  formatNumber,
  formatPercent,
  formatRatio,
} from "../../lib/util/format.ts";
import { assert, test } from "../support/test.ts";

test("formatNumber keeps at least 3 significant digits, and formats null as a dash", () => {
  assert.deepEqual(
    [0, 3, 0.004567, 1.5, 12.34, 999.96, 1234.5, -1234567, null].map(formatNumber),
    ["0", "3", "0.00457", "1.50", "12.3", "1,000.0", "1,235", "-1,234,567", "–"],
  );
});

test("formatCount separates thousands in the integer part only", () => {
  assert.deepEqual(
    [999, 1000, 0.25, 1234.56789, undefined].map(formatCount),
    ["999", "1,000", "0.25", "1,234.5679", "–"],
  );
});

test("formatCountWithNoun uses the singular only for 1", () => {
  assert.deepEqual(
    [0, 1, 1200].map((count) => formatCountWithNoun(count, "row")),
    ["0 rows", "1 row", "1,200 rows"],
  );
});

test("formatPercent never rounds to 0% or 100%", () => {
  assert.deepEqual(
    [0, 1e-6, 0.1234, 0.999999, 1, null].map(formatPercent),
    ["0%", "<0.01%", "12.34%", ">99.99%", "100%", "–"],
  );
});

test("formatDuration uses the largest unit that gives a value of at least 2", () => {
  assert.deepEqual(
    [0.0123, 90, 150, 9000, 259_200, null].map(formatDuration),
    ["0.0123 s", "90 s", "2.5 min", "2.5 h", "3 days", "–"],
  );
});

test("formatRatio keeps 3 decimals", () => {
  assert.deepEqual([1.0004, 2, null].map(formatRatio), ["1.000", "2.000", "–"]);
});
