import type { MiddlewareHandler } from "hono";
import { matchedRoutes } from "hono/route";
import * as v from "valibot";
import { Health } from "../lib/schema/api.ts";
import { RUN_STATES } from "../lib/schema/run.ts";
import type { Service } from "../lib/service/service.ts";
import { toErrorData } from "../lib/util/error.ts";
import { VERSION } from "../lib/util/version.ts";
import { defineRoute } from "./route.ts";
import { createRunGauges } from "./run_gauges.ts";

const BUCKET_SECONDS = [0.005, 0.025, 0.1, 0.5, 2.5, 10];

/** Imports prom-client dynamically, since it would add about 70 ms to the start-up time. */
async function loadServiceMetrics(service: Service) {
  const { Counter, Gauge, Histogram, Registry } = await import("prom-client");
  // The global registry would be shared by all the apps in a process.
  const registry = new Registry();
  const createMetricOptions = (name: string, help: string, ...labelNames: string[]) => (
    { name: `runbind_${name}`, help, labelNames, registers: [registry] }
  );
  const runCount = new Gauge(createMetricOptions("runs", "Runs in the store.", "state"));
  const queueLength = new Gauge(
    createMetricOptions("queue_length", "Queued or running in this process."),
  );
  const watcherCount = new Gauge(
    createMetricOptions("watchers", "Event streams and waiting requests."),
  );
  const requestCount = new Counter(
    createMetricOptions(
      "http_requests_total",
      "HTTP requests handled.",
      "method",
      "route",
      "status",
    ),
  );
  const requestSeconds = new Histogram({
    ...createMetricOptions(
      "http_request_seconds",
      "Time to the response headers.",
      "method",
      "route",
    ),
    buckets: BUCKET_SECONDS,
  });
  const setRunGauges = createRunGauges(Gauge, registry);
  return {
    /** `route` is a pattern, or "" for no match, so that the number of series is bounded. */
    observeRequest(method: string, route: string, status: number, seconds: number): void {
      const labels = { method: route ? method : "", route };
      requestCount.inc({ ...labels, status });
      requestSeconds.observe(labels, seconds);
    },
    renderText(): Promise<string> {
      const counts = service.store.runs.countByState();
      for (const state of RUN_STATES) runCount.set({ state }, counts[state] ?? 0);
      queueLength.set(service.queue.getSize());
      watcherCount.set(service.watcherCount);
      setRunGauges(service.queue.getCurrentStep());
      return registry.metrics();
    },
  };
}

/** Creates the monitoring routes, and the middleware that counts and logs every request. */
export function createMonitoring(
  service: Service,
) {
  let metrics: ReturnType<typeof loadServiceMetrics> | undefined;
  const getMetrics = () => metrics ??= loadServiceMetrics(service);
  const token_required = service.access.token !== null;

  const routes = [
    defineRoute("GET", "/metrics", {
      operationId: "metrics",
      summary: "Get the metrics of the service and of its current run",
      responses: { 200: ["The Prometheus text format.", { "text/plain": v.string() }] },
      async handle(c) {
        const text = await (await getMetrics()).renderText();
        return c.body(text, 200, { "Content-Type": "text/plain; version=0.0.4" });
      },
    }),
    defineRoute("GET", "/healthz", {
      operationId: "health",
      summary: "Check that the service is running",
      isPublic: true,
      responses: { 200: ["The service is running.", Health] },
      handle: (c) => c.json({ status: "ok", version: VERSION, token_required } satisfies Health),
    }),
  ];

  const recordRequest: MiddlewareHandler = async (c, next) => {
    const startMs = performance.now();
    await next();
    const elapsedMs = performance.now() - startMs;
    const { req: { method, path }, res: { status } } = c;
    const route = matchedRoutes(c).find(({ method }) => method !== "ALL")?.path ?? "";
    // The response does not wait for prom-client to load. `/metrics` reports a failure to load it.
    getMetrics().then((loaded) => loaded.observeRequest(method, route, status, elapsedMs / 1000))
      .catch(() => {});
    // Monitoring systems and the page's run list poll every few seconds, which would flood the log.
    const isPolled = routes.some(({ path }) => path === route) ||
      method === "GET" && route === "/v1/runs";
    if (status < 400 && isPolled) return;
    const error = c.error && toErrorData(c.error);
    service.log(status < 500 ? "info" : "error", "request", {
      method,
      path: path.slice(0, 200),
      status,
      ms: Number(elapsedMs.toFixed(1)),
      code: error?.code,
      error: status < 500 ? undefined : error?.message,
    });
  };
  return { routes, recordRequest };
}
