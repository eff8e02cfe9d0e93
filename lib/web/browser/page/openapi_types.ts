// The subset of OpenAPI 3.1 that the API reference renders.
import type { EXAMPLE_FILE_KEY } from "../../../schema/api_examples.ts";

export interface Schema {
  $ref?: string;
  type?: string | string[];
  const?: unknown;
  enum?: unknown[];
  default?: unknown;
  minimum?: number;
  maximum?: number;
  description?: string;
  items?: Schema;
  anyOf?: Schema[];
  oneOf?: Schema[];
  required?: string[];
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
}

export interface Message {
  description?: string;
  content?: Record<string, { schema?: Schema; example?: unknown; [EXAMPLE_FILE_KEY]?: string }>;
}

export interface Operation {
  operationId: string;
  summary?: string;
  parameters?: { name: string; in: string; schema: Schema; example?: string }[];
  /** An empty list marks a route that never requires the token. */
  security?: unknown[];
  requestBody?: Message;
  responses: Record<string, Message>;
}

export interface OpenApi {
  info: { version: string };
  security: unknown[];
  paths: Record<string, Record<string, Operation>>;
}
