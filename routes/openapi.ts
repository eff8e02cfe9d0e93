import { STATUS_CODES } from "node:http";
import { toJsonSchema, toJsonSchemaDefs } from "@valibot/to-json-schema";
import * as v from "valibot";
import * as api from "../lib/schema/api.ts";
import { EXAMPLE_FILE_KEY } from "../lib/schema/api_examples.ts";
import { CompareOutcome } from "../lib/schema/compare_outcome.ts";
import { Sha256 } from "../lib/schema/parse.ts";
import { Distribution, Report, SignedReport, StepResult } from "../lib/schema/report.ts";
import { RunId } from "../lib/schema/run.ts";
import { Verification } from "../lib/schema/verification.ts";
import { VERSION } from "../lib/util/version.ts";
import { JSON_SCHEMA_OPTIONS } from "./json_schema.ts";
import type { Content, Route } from "./route.ts";
import { RUN_SCHEMAS } from "./runs.ts";
import { TRACE_SCHEMAS } from "./traces.ts";

const PATH_PARAMETER = /:(\w+)/g;
const PATH_PARAMETER_SCHEMAS: Record<string, v.GenericSchema> = { id: RunId, sha256: Sha256 };

/** Emitted once under `components.schemas`, and elsewhere as a `$ref`. */
const COMPONENT_SCHEMAS: Record<string, v.GenericSchema> = {
  ...RUN_SCHEMAS,
  RunPage: api.RunPage,
  Distribution,
  StepResult,
  Report,
  SignedReport,
  ...TRACE_SCHEMAS,
  VerifyRequest: api.VerifyRequest,
  Verification,
  CompareRequest: api.CompareRequest,
  CompareOutcome,
  KeySet: api.KeySet,
  Health: api.Health,
  Problem: api.ProblemDocument,
};

const CONVERSION_OPTIONS = {
  ...JSON_SCHEMA_OPTIONS,
  overrideRef: ({ referenceId }: { referenceId: string }) => `#/components/schemas/${referenceId}`,
};

function convertSchema(schema: v.GenericSchema) {
  // The converter inlines its root, so the array wrapper lets a component schema become a `$ref`.
  const options = { ...CONVERSION_OPTIONS, definitions: COMPONENT_SCHEMAS };
  return toJsonSchema(v.array(schema), options).items as ReturnType<typeof toJsonSchema>;
}

function describeContent(content: Content, examples?: object): object {
  const schemas = "kind" in content ? { "application/json": content as v.GenericSchema } : content;
  const entries = Object.entries(schemas)
    .map(([mediaType, schema]) => [mediaType, { schema: convertSchema(schema), ...examples }]);
  return Object.fromEntries(entries);
}

function describeOperation(route: Route): object {
  const { operationId, summary, isPublic, query, body, example, exampleFile, exampleQuery } = route;
  const pathParameters = [...route.path.matchAll(PATH_PARAMETER)].map(([, name]) => (
    { name, in: "path", required: true, schema: convertSchema(PATH_PARAMETER_SCHEMAS[name]) }
  ));
  const queryParameters = Object.entries(query ? convertSchema(query).properties! : {})
    .map(([name, schema]) => ({ name, in: "query", schema, example: exampleQuery?.[name] }));
  const headerParameters = Object.entries(route.headers ?? {})
    .map(([name, schema]) => ({ name, in: "header", schema: convertSchema(schema) }));
  const errorStatuses = [
    ...route.errorStatuses ?? [],
    ...body ? [408] : [],
    403,
    ...isPublic ? [] : [401, 507],
    ...pathParameters.length ? [404] : [],
  ];
  const problem = {
    "application/problem+json": { schema: { $ref: "#/components/schemas/Problem" } },
  };
  return {
    operationId,
    summary,
    security: isPublic && [],
    parameters: [...pathParameters, ...queryParameters, ...headerParameters],
    requestBody: body &&
      {
        required: !route.isBodyOptional,
        content: describeContent(body, { example, [EXAMPLE_FILE_KEY]: exampleFile }),
      },
    responses: Object.fromEntries([
      ...Object.entries(route.responses).map((
        [status, [description, content]],
      ) => [status, { description, content: content && describeContent(content) }]),
      ...errorStatuses.map((
        status,
      ) => [status, { description: STATUS_CODES[status], content: problem }]),
    ]),
  };
}

export function createOpenApiDocument(routes: Route[], isTokenRequired: boolean): object {
  const paths: Record<string, Record<string, object>> = {};
  for (const route of routes) {
    const path = route.path.replace(PATH_PARAMETER, "{$1}");
    (paths[path] ??= {})[route.method.toLowerCase()] = describeOperation(route);
  }
  return {
    openapi: "3.1.0",
    info: {
      title: "runbind",
      version: VERSION,
      description: "Replays LLM traffic against inference servers, and signs the measurements.",
    },
    security: isTokenRequired ? [{ token: [] }] : [],
    paths,
    components: {
      schemas: toJsonSchemaDefs(COMPONENT_SCHEMAS, CONVERSION_OPTIONS),
      securitySchemes: { token: { type: "http", scheme: "bearer" } },
    },
  };
}
