import * as fc from "fast-check";
import { formatContentDisposition, formatDownloadName } from "../../lib/reports/file_names.ts";
import { assert, test } from "../support/test.ts";

const RUN = { id: "r1", model: "meta/Llama-3.1-8B", started_at: "2026-03-01T14:05:09.123Z" };

test("a download is named after the run's name, or else its model, and its start time", () => {
  const cases = [
    [{}, "Llama-3.1-8B-20260301-140509-report.html"],
    [{ name: "nightly: H100 / fp8" }, "nightly-H100-fp8-20260301-140509-report.html"],
    [{ name: "../.." }, "Llama-3.1-8B-20260301-140509-report.html"],
    [{ name: "CON.1" }, "CON-1-20260301-140509-report.html"],
    [{ model: "", started_at: null }, "runbind-r1-report.html"],
  ];
  for (const [overrides, expected] of cases) {
    assert.equal(formatDownloadName({ ...RUN, ...overrides }, "report.html"), expected);
  }
});

test("Content-Disposition encodes a name that is not ASCII as RFC 8187 specifies", () => {
  assert.equal(
    formatContentDisposition({ ...RUN, name: "é" }, "report.json"),
    'attachment; filename="_-20260301-140509-report.json"; ' +
      "filename*=UTF-8''%C3%A9-20260301-140509-report.json",
  );
});

test("any name yields a short file name without separators, and a valid header", async () => {
  await fc.assert(
    fc.property(fc.string({ unit: "binary", maxLength: 300, size: "max" }), (name) => {
      const fileName = formatDownloadName({ ...RUN, name }, "report.html");
      assert.doesNotMatch(fileName, /^[.-]|[\p{C}\s/\\:*?"<>|]/u);
      assert.ok(new TextEncoder().encode(fileName).length <= 255);
      assert.match(formatContentDisposition({ ...RUN, name }, "report.html"), /^[ -~]+$/);
    }),
    { seed: 1 },
  );
});
