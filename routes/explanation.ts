import { ExplainOptions, Explanation } from "../lib/schema/explanation.ts";
import type { Service } from "../lib/service/service.ts";
import { getReportSource, getResultsSource } from "../lib/service/stored_runs.ts";
import { defineRoute, type Route } from "./route.ts";

export function createExplanationRoutes(service: Service): Route[] {
  return [
    defineRoute("GET", "/v1/runs/:id/explanation", {
      operationId: "getExplanation",
      summary: "List the slowest requests of each step, and say what distinguishes them",
      query: ExplainOptions,
      responses: { 200: ["An unsigned explanation.", Explanation] },
      errorStatuses: [400, 409, 429],
      async handle(c, { top }) {
        const source = getReportSource(service, c.req.param("id"));
        const results = getResultsSource(service, c.req.param("id"));
        return c.json(await service.taskPool.runTask("explain", { source, results, top }));
      },
    }),
  ];
}
