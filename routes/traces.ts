import * as v from "valibot";
import {
  PageQuery,
  SampleRequest,
  StoredTrace,
  TracePage,
  UploadQuery,
} from "../lib/schema/api.ts";
import { Inspection } from "../lib/schema/inspection.ts";
import { AnyObject } from "../lib/schema/parse.ts";
import { ReadOptions } from "../lib/schema/trace_options.ts";
import type { Service } from "../lib/service/service.ts";
import {
  deleteTrace,
  sampleTrace,
  updateReadOptions,
  uploadTrace,
} from "../lib/service/uploads.ts";
import { readBody, readBodyChunks } from "./request_body.ts";
import { defineRoute, type Route } from "./route.ts";

const Trace = v.object({ ...StoredTrace.entries, ...Inspection.entries });

/** The component schemas of the OpenAPI document that these routes refer to. */
export const TRACE_SCHEMAS = {
  Trace,
  TracePage: v.object({ ...TracePage.entries, traces: v.array(Trace) }),
  Sample: v.object({ ...Trace.entries, summary: AnyObject }),
  SampleRequest,
};

export function createTraceRoutes(service: Service): Route[] {
  const { store, limits } = service;
  return [
    defineRoute("POST", "/v1/traces", {
      operationId: "uploadTrace",
      summary: "Store a trace, plain or gzipped, under its SHA-256",
      query: UploadQuery,
      body: { "application/octet-stream": v.string() },
      example: '{"timestamp":0,"input_length":600,"output_length":20,"hash_ids":[1,2]}\n',
      responses: { 201: ["The trace and its statistics.", Trace] },
      errorStatuses: [400, 413, 429],
      async handle(c, query) {
        const chunks = readBodyChunks(c, limits, limits.upload_bytes);
        const trace = await uploadTrace(service, chunks, query);
        return c.json(trace, 201, { Location: `/v1/traces/${trace.sha256}` });
      },
    }),
    defineRoute("GET", "/v1/traces", {
      operationId: "listTraces",
      summary: "List traces, newest first",
      query: PageQuery,
      responses: { 200: ["One page.", TRACE_SCHEMAS.TracePage] },
      errorStatuses: [400],
      handle: (c, query) => c.json(store.traces.listPage(query)),
    }),
    defineRoute("GET", "/v1/traces/:sha256", {
      operationId: "getTrace",
      summary: "Get a stored trace's statistics",
      responses: { 200: ["The trace.", Trace] },
      handle: (c) => c.json(store.traces.get(c.req.param("sha256"))),
    }),
    defineRoute("DELETE", "/v1/traces/:sha256", {
      operationId: "deleteTrace",
      summary: "Delete a trace that no queued or running run uses",
      responses: { 204: ["Deleted."] },
      errorStatuses: [409],
      handle: (c) => deleteTrace(service, c.req.param("sha256")).then(() => c.body(null, 204)),
    }),
    defineRoute("POST", "/v1/traces/:sha256/reread", {
      operationId: "rereadTrace",
      summary: "Replace a stored trace's read options, and recompute its statistics",
      query: ReadOptions,
      responses: { 200: ["The trace and its statistics.", Trace] },
      errorStatuses: [400, 429],
      handle: async (c, query) =>
        c.json(await updateReadOptions(service, c.req.param("sha256"), query)),
    }),
    defineRoute("POST", "/v1/traces/:sha256/sample", {
      operationId: "sampleTrace",
      summary: "Sample complete sessions from a trace, and store them as a new trace",
      body: SampleRequest,
      example: { max_requests: 100 },
      isBodyOptional: true,
      responses: { 201: ["The new trace, with the sampler's summary.", TRACE_SCHEMAS.Sample] },
      errorStatuses: [400, 413, 429],
      async handle(c) {
        const options = await readBody(c, service, "sample", limits.sample_body_bytes);
        const trace = await sampleTrace(service, c.req.param("sha256"), options);
        return c.json(trace, 201, { Location: `/v1/traces/${trace.sha256}` });
      },
    }),
  ];
}
