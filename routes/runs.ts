import type { Context } from "hono";
import * as v from "valibot";
import { DeclaredManifest } from "../lib/declared/manifest.ts";
import { formatContentDisposition } from "../lib/reports/file_names.ts";
import * as api from "../lib/schema/api.ts";
import { EngineChecks } from "../lib/schema/engine_check.ts";
import { Manifest } from "../lib/schema/manifest.ts";
import { AnyObject, parseWithSchema } from "../lib/schema/parse.ts";
import { PreflightSummary } from "../lib/schema/preflight.ts";
import { SignedReport } from "../lib/schema/report.ts";
import { Run } from "../lib/schema/run.ts";
import { checkRunEngines } from "../lib/service/check_engines.ts";
import { submitRerun } from "../lib/service/history.ts";
import type { Service } from "../lib/service/service.ts";
import * as runs from "../lib/service/stored_runs.ts";
import { preflightRun, submitDemo, submitRun } from "../lib/service/submit.ts";
import { checkWatcherLimit } from "../lib/service/watch.ts";
import { readStoredText } from "../lib/store/stored_text.ts";
import { renderReportHtml } from "../lib/web/report_html.ts";
import { readBody } from "./request_body.ts";
import { defineRoute, type Route } from "./route.ts";
import { JSON_TYPE, sendFile, streamRunEvents, waitForReport } from "./run_responses.ts";

const RunRequest = v.strictObject({
  ...api.RunRequest.entries,
  manifest: v.union([Manifest, DeclaredManifest, v.string()]),
});

/** The component schemas of the OpenAPI document that these routes refer to. */
export const RUN_SCHEMAS = { Manifest, DeclaredManifest, RunRequest, PreflightSummary, Run };

const DOWNLOAD_SUFFIXES = {
  json: "report.json",
  csv: "report.csv",
  markdown: "report.md",
  timeline: "timeline.csv",
  vllm: "vllm.json",
};

const EXAMPLE_BODY = {
  manifest: {
    schema: "runbind.benchmark/v1",
    subject: { model_id: "org/model" },
    workload: { synthetic: { input_tokens: 512, output_tokens: 128 }, requests: 20 },
    load: [{ concurrency: 4 }],
    engines: { a: { endpoint: "http://127.0.0.1:8000" } },
  },
};

export function createRunRoutes(service: Service): Route[] {
  const readRunBody = (c: Context) => readBody(c, service, "run", service.limits.run_body_bytes);

  const setDownloadName = (c: Context, suffix: string): void => {
    const run = runs.getRun(service, c.req.param("id")!);
    // `inline` keeps the name for "Save as", without forcing a browser to download the response.
    const disposition = formatContentDisposition(run, suffix).replace(/^attachment/, "inline");
    c.header("Content-Disposition", disposition);
  };

  const defineSubmitRoute = (
    path: string,
    route: Pick<Route, "operationId" | "summary" | "body" | "isBodyOptional" | "example">,
    submit: (c: Context, idempotencyKey?: string) => Promise<Run>,
  ): Route =>
    defineRoute("POST", path, {
      ...route,
      query: api.WaitQuery,
      headers: { "Idempotency-Key": api.IdempotencyKey },
      responses: {
        200: [
          "With `wait=true`: the signed report, or a problem document if the run fails after the response has started.",
          v.union([SignedReport, api.ProblemDocument]),
        ],
        202: ["Queued. `Location` is the run's path.", Run],
      },
      errorStatuses: [400, 404, 409, 413, 422, 429],
      async handle(c, { wait }) {
        const options = { label: "the Idempotency-Key header", code: "invalid_header" };
        const key = parseWithSchema(api.IdempotencyKey, c.req.header("Idempotency-Key"), options);
        if (wait) checkWatcherLimit(service);
        const run = await submit(c, key);
        c.header("Location", `/v1/runs/${run.id}`);
        return wait ? waitForReport(c, service, run.id) : c.json(run, 202);
      },
    });

  return [
    defineSubmitRoute("/v1/runs", {
      operationId: "createRun",
      summary: "Validate and queue a benchmark",
      body: RunRequest,
      example: EXAMPLE_BODY,
    }, async (c, key) => submitRun(service, await readRunBody(c), key)),
    defineSubmitRoute("/v1/demo", {
      operationId: "createDemo",
      summary: "Queue a short benchmark of two simulated engines",
    }, (_, key) => submitDemo(service, key)),
    defineSubmitRoute("/v1/runs/:id/rerun", {
      operationId: "createRerun",
      summary: "Queue a run again, with a fresh salt and any changes",
      body: api.RerunRequest,
      isBodyOptional: true,
      example: { manifest: { load: [{ concurrency: 16 }] }, name: "at concurrency 16" },
    }, async (c, key) => {
      const body = await readBody(c, service, "rerun", service.limits.run_body_bytes);
      return submitRerun(service, c.req.param("id")!, body, key);
    }),
    defineRoute("POST", "/v1/preflight", {
      operationId: "preflight",
      summary: "Validate and hash a benchmark without sending requests",
      body: RunRequest,
      example: EXAMPLE_BODY,
      responses: { 200: ["The digests that the run would be bound to.", PreflightSummary] },
      errorStatuses: [400, 404, 413, 422, 429],
      handle: async (c) => c.json(await preflightRun(service, await readRunBody(c))),
    }),
    defineRoute("POST", "/v1/check", {
      operationId: "checkEngines",
      summary: "Validate a benchmark, and check its engines with one short request each",
      body: RunRequest,
      example: EXAMPLE_BODY,
      responses: { 200: ["The state of each engine.", EngineChecks] },
      errorStatuses: [400, 404, 413, 422, 429],
      handle: async (c) => c.json(await checkRunEngines(service, await readRunBody(c))),
    }),
    defineRoute("GET", "/v1/runs", {
      operationId: "listRuns",
      summary: "List, filter and search runs, newest first",
      query: api.RunQuery,
      exampleQuery: { verdict: "MEASURED" },
      responses: { 200: ["One page.", api.RunPage] },
      errorStatuses: [400],
      handle: async (c, query) => c.json(await runs.listRuns(service, query)),
    }),
    defineRoute("GET", "/v1/runs/:id", {
      operationId: "getRun",
      summary: "Get a run's state",
      responses: { 200: ["The run.", Run] },
      handle: (c) => c.json(runs.getRun(service, c.req.param("id"))),
    }),
    defineRoute("DELETE", "/v1/runs/:id", {
      operationId: "deleteRun",
      summary: "Delete an ended run, with its report and results",
      responses: { 204: ["Deleted."] },
      errorStatuses: [409],
      handle: (c) => runs.deleteRun(service, c.req.param("id")).then(() => c.body(null, 204)),
    }),
    defineRoute("POST", "/v1/runs/:id/cancel", {
      operationId: "cancelRun",
      summary: "Cancel a run; one that was measuring gets a signed partial report",
      responses: { 200: ["The run, in its terminal state.", Run] },
      errorStatuses: [409],
      handle: async (c) => c.json(await runs.cancelRun(service, c.req.param("id"))),
    }),
    defineRoute("GET", "/v1/runs/:id/events", {
      operationId: "watchRun",
      summary: "Stream a run's state and progress",
      responses: {
        200: ["`state` and `progress` events, then `done`.", { "text/event-stream": v.any() }],
      },
      errorStatuses: [429],
      handle(c) {
        const { id } = runs.getRun(service, c.req.param("id"));
        checkWatcherLimit(service);
        return streamRunEvents(c, service, id);
      },
    }),
    defineRoute("GET", "/v1/runs/:id/report", {
      operationId: "getReport",
      summary: "Get a run's signed report, or an unsigned export of it",
      query: api.ReportQuery,
      responses: {
        200: ["The report; with `format=vllm`, a list of results.", {
          [JSON_TYPE]: v.union([SignedReport, v.array(AnyObject)]),
          "text/csv": v.string(),
          "text/markdown": v.string(),
        }],
      },
      errorStatuses: [400, 409, 429],
      async handle(c, { format }) {
        const source = runs.getReportSource(service, c.req.param("id"));
        setDownloadName(c, DOWNLOAD_SUFFIXES[format]);
        if (format === "json") return sendFile(c, source, JSON_TYPE);
        if (format === "markdown") {
          const { formatMarkdownReport } = await import("../lib/cli/report_markdown.ts");
          const text = formatMarkdownReport(JSON.parse(await readStoredText(source)).report);
          return c.body(`${text}\n`, 200, { "Content-Type": "text/markdown; charset=utf-8" });
        }
        const mediaType = format === "vllm" ? JSON_TYPE : "text/csv; charset=utf-8";
        const text = await service.taskPool.runTask("export", { source, format });
        return c.body(text, 200, { "Content-Type": mediaType });
      },
    }),
    defineRoute("GET", "/v1/runs/:id/report.html", {
      operationId: "getReportPage",
      summary: "Get a run's signed report as one self-contained page",
      responses: { 200: ["The page.", { "text/html": v.string() }] },
      errorStatuses: [409],
      async handle(c) {
        const text = await readStoredText(runs.getReportSource(service, c.req.param("id")));
        setDownloadName(c, "report.html");
        // The other directives are in a meta element, so that they also apply to a saved copy.
        c.header("Content-Security-Policy", "frame-ancestors 'none'");
        return c.html(await renderReportHtml(JSON.parse(text)));
      },
    }),
    defineRoute("GET", "/v1/runs/:id/results", {
      operationId: "getResults",
      summary: "Get the request records that a run has written so far",
      responses: { 200: ["One line per request.", { "application/x-ndjson": v.string() }] },
      handle(c) {
        setDownloadName(c, "results.jsonl");
        return sendFile(
          c,
          runs.getResultsSource(service, c.req.param("id")),
          "application/x-ndjson",
        );
      },
    }),
    defineRoute("GET", "/v1/runs/:id/messages", {
      operationId: "getEngineMessages",
      summary: "Get the engines' full error messages, which are kept in memory only",
      responses: { 200: ["Empty after a restart of the service.", api.EngineMessages] },
      handle: (c) => c.json(runs.getEngineMessages(service, c.req.param("id"))),
    }),
  ];
}
