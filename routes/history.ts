import { RunTemplate } from "../lib/schema/api.ts";
import * as history from "../lib/schema/history.ts";
import { MAX_MANIFEST_BYTES } from "../lib/schema/manifest.ts";
import { Run } from "../lib/schema/run.ts";
import { RunPatch } from "../lib/schema/run_metadata.ts";
import { evaluateRunGate, getRunTemplate, pruneRuns } from "../lib/service/history.ts";
import type { Service } from "../lib/service/service.ts";
import { queryTrend } from "../lib/store/query_trend.ts";
import { readBody } from "./request_body.ts";
import { defineRoute, type Route } from "./route.ts";

/** The bodies of these routes have only names, labels and filters. */
const MAX_BODY_BYTES = MAX_MANIFEST_BYTES;

export function createHistoryRoutes(service: Service): Route[] {
  return [
    defineRoute("PATCH", "/v1/runs/:id", {
      operationId: "editRun",
      summary: "Change a run's name or labels, or accept it as a baseline",
      body: RunPatch,
      example: { name: "vLLM with FP8", labels: { suite: "nightly", draft: null } },
      responses: { 200: ["The edited run.", Run] },
      errorStatuses: [400, 413, 422, 429],
      async handle(c) {
        const patch = await readBody(c, service, "edit", MAX_BODY_BYTES);
        return c.json(service.queue.getLiveRun(service.store.runs.edit(c.req.param("id"), patch)));
      },
    }),
    defineRoute("GET", "/v1/runs/:id/request", {
      operationId: "getRunRequest",
      summary: "Get a request body that repeats a run with a fresh salt",
      responses: { 200: ["The body, and the inputs that it lacks.", RunTemplate] },
      errorStatuses: [409],
      handle: async (c) => c.json(await getRunTemplate(service, c.req.param("id"))),
    }),
    defineRoute("POST", "/v1/runs/:id/gate", {
      operationId: "gateRun",
      summary: "Compare an ended run with the latest baseline that has the labels",
      body: history.GateRequest,
      example: { baseline: ["suite=nightly"], max_regression: 5 },
      responses: { 200: ["The outcome, which is also recorded in the run.", history.GateOutcome] },
      errorStatuses: [400, 409, 413, 422, 429],
      async handle(c) {
        const request = await readBody(c, service, "gate", MAX_BODY_BYTES);
        return c.json(await evaluateRunGate(service, c.req.param("id"), request));
      },
    }),
    defineRoute("POST", "/v1/prune", {
      operationId: "pruneRuns",
      summary: "Delete the ended runs that match a filter, except the newest",
      body: history.PruneRequest,
      example: { label: ["suite=nightly"], keep: 90, dry_run: true },
      responses: { 200: ["The runs that were, or would be, deleted.", history.PruneOutcome] },
      errorStatuses: [400, 413, 422, 429],
      handle: async (c) =>
        c.json(await pruneRuns(service, await readBody(c, service, "prune", MAX_BODY_BYTES))),
    }),
    defineRoute("GET", "/v1/trend", {
      operationId: "getTrend",
      summary: "Get a metric over the matching runs, and where it changed",
      query: history.TrendQuery,
      responses: { 200: ["One series for each set of comparable results.", history.Trend] },
      errorStatuses: [400],
      async handle(c, query) {
        await service.store.runs.updateIndex();
        return c.json(queryTrend(service.store, query));
      },
    }),
  ];
}
