import type { Context, Env } from "hono";
import type * as v from "valibot";
import { parseWithSchema } from "../lib/schema/parse.ts";

/** A schema for `application/json`, or a schema for each media type. */
export type Content = v.GenericSchema | Record<string, v.GenericSchema>;

/** One REST operation. The Hono app and the OpenAPI document are both derived from it. */
export interface Route {
  method: "GET" | "POST" | "PATCH" | "DELETE";
  /** In Hono's syntax, such as `/v1/runs/:id`. */
  path: string;
  operationId: string;
  summary: string;
  /** If true, the route requires no token. */
  isPublic?: boolean;
  query?: v.GenericSchema;
  /** Optional request headers, by name. */
  headers?: Record<string, v.GenericSchema>;
  body?: Content;
  isBodyOptional?: boolean;
  /** An example of `body`. A test sends it, so it must be valid. */
  example?: unknown;
  /** A file that the curl command sends instead of `example`, which then only shows the shape. */
  exampleFile?: string;
  exampleQuery?: Record<string, string>;
  responses: Record<number, [description: string, content?: Content]>;
  /** Error statuses specific to the route. Those of the middleware are added for it. */
  errorStatuses?: number[];
  handle(c: Context): Response | Promise<Response>;
}

interface RouteOptions<Path extends string, Query>
  extends Omit<Route, "method" | "path" | "handle"> {
  query?: v.GenericSchema<unknown, Query>;
  handle(c: Context<Env, Path>, query: Query): Response | Promise<Response>;
}

/** Query values are strings, so each is converted to the type of its field before validation. */
function parseQuery<Query>(c: Context, schema: v.GenericSchema<unknown, Query>): Query {
  const fields = (schema as { entries?: Record<string, { wrapped?: v.GenericSchema }> }).entries;
  const entries = Object.entries(c.req.queries()).map(([name, texts = []]) => {
    const field = fields?.[name];
    const type = (field?.wrapped ?? field as v.GenericSchema | undefined)?.type;
    if (type === "array") return [name, texts];
    const values = texts.map((text) =>
      type !== "string" && /^(true|false|0|[1-9]\d{0,14})$/.test(text) ? JSON.parse(text) : text
    );
    return [name, values.length === 1 ? values[0] : values];
  });
  const options = { label: "the query", code: "invalid_query" };
  return parseWithSchema(schema, Object.fromEntries(entries), options);
}

/** Gives `handle` typed path parameters, and the query as validated by the `query` schema. */
export function defineRoute<Path extends string, Query>(
  method: Route["method"],
  path: Path,
  route: RouteOptions<Path, Query>,
): Route {
  const { query, handle } = route;
  return { ...route, method, path, handle: (c) => handle(c, (query && parseQuery(c, query))!) };
}
