// The streamed responses of the run routes.
import type { Context } from "hono";
import { stream, streamSSE } from "hono/streaming";
import type { Service } from "../lib/service/service.ts";
import { getReportOrThrow } from "../lib/service/stored_runs.ts";
import { watchRun } from "../lib/service/watch.ts";
import { readSource, type Source } from "../lib/util/source.ts";
import { toProblemDocument } from "./problem.ts";

export const JSON_TYPE = "application/json";

export function sendFile(c: Context, source: Source, mediaType: string): Response {
  const body = ReadableStream.from(readSource(source, "a stored file"));
  return c.body(body, 200, { "Content-Type": mediaType });
}

export function streamRunEvents(c: Context, service: Service, id: string): Response {
  c.header("X-Accel-Buffering", "no");
  return streamSSE(c, async (body) => {
    try {
      for await (const { event, data } of watchRun(service, id)) {
        if (event === "keep_alive") await body.write(": keep-alive\n\n");
        else await body.writeSSE({ event, data: JSON.stringify(data) });
        if (body.aborted) return;
      }
    } catch (error) {
      await body.writeSSE({ event: "error", data: JSON.stringify(toProblemDocument(error)) });
    }
  });
}

/**
 * Proxies close idle connections. So a run that lasts more than `keep_alive_seconds` gets status
 * 200 at that time, and a newline at each interval, which is valid leading whitespace in JSON.
 */
export async function waitForReport(c: Context, service: Service, id: string): Promise<Response> {
  const events = watchRun(service, id);
  /** Returns null at each keep-alive interval. */
  const pollReport = async (): Promise<Source | null> => {
    for (;;) {
      const { value } = await events.next();
      if (value.event === "keep_alive") return null;
      if (value.event !== "done") continue;
      await events.return(null);
      return getReportOrThrow(service, value.data);
    }
  };
  let report = await pollReport();
  if (report) return sendFile(c, report, JSON_TYPE);
  c.header("Content-Type", JSON_TYPE);
  c.header("X-Accel-Buffering", "no");
  return stream(c, async (body) => {
    try {
      while (!report && !(await body.write("\n")).aborted) report = await pollReport();
      if (!report) return;
      for await (const chunk of readSource(report, "the report")) await body.write(chunk);
    } catch (error) {
      await body.write(JSON.stringify(toProblemDocument(error)));
    } finally {
      await events.return(null);
    }
  });
}
