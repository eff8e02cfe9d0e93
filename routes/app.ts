import { Hono } from "hono";
import { methodNotAllowed } from "hono/method-not-allowed";
import type { Service } from "../lib/service/service.ts";
import { createInputError, RunbindError } from "../lib/util/error.ts";
import { requireLocalOrigin, requireToken } from "./guards.ts";
import { createHistoryRoutes } from "./history.ts";
import { createMonitoring } from "./monitoring.ts";
import { createExplanationRoutes } from "./explanation.ts";
import { createPageRoutes } from "./page.ts";
import { sendProblem, toProblemDocument } from "./problem.ts";
import { createReportRoutes } from "./reports.ts";
import { releaseBodyBytes } from "./request_body.ts";
import type { Route } from "./route.ts";
import { createRunRoutes } from "./runs.ts";
import { createTraceRoutes } from "./traces.ts";

export function createApp(service: Service): Hono {
  const { access } = service;
  const monitoring = createMonitoring(service);
  const routes = [
    ...createRunRoutes(service),
    ...createHistoryRoutes(service),
    ...createExplanationRoutes(service),
    ...createTraceRoutes(service),
    ...createReportRoutes(service),
    ...monitoring.routes,
  ];
  const app = new Hono();
  const addRoute = ({ method, path, handle }: Route) => app.on(method, path, handle);

  app.use(monitoring.recordRequest, async (c, next) => {
    await next();
    c.header("X-Content-Type-Options", "nosniff");
    if (!c.res.headers.has("Cache-Control")) c.header("Cache-Control", "no-store");
  });
  if (access.isLoopbackOnly) app.use(requireLocalOrigin);
  app.use(methodNotAllowed({
    app,
    onMethodNotAllowed(c, methods) {
      const error = createInputError(
        "method_not_allowed",
        `allowed methods: ${methods.join(", ")}`,
      );
      c.header("Allow", methods.join(", "));
      return sendProblem(c, toProblemDocument(error, 405));
    },
  }));

  app.route("/", createPageRoutes());
  let openApiDocument: object | undefined;
  app.get("/openapi.json", async (c) => {
    const { createOpenApiDocument } = await import("./openapi.ts");
    return c.json(openApiDocument ??= createOpenApiDocument(routes, access.token !== null));
  });
  routes.filter((route) => route.isPublic).forEach(addRoute);

  // Middleware applies only to the routes that are added after it.
  app.use(requireToken(access.token), releaseBodyBytes(service));
  routes.filter((route) => !route.isPublic).forEach(addRoute);

  app.notFound((c) => {
    const message = "no route matches this path; /openapi.json lists the routes";
    return sendProblem(c, toProblemDocument(new RunbindError("not_found", "not_found", message)));
  });
  app.onError((error, c) => sendProblem(c, toProblemDocument(error)));
  return app;
}
