// Derives request URLs from an endpoint in any form that a provider documents. It operates on text,
// because `URL` would percent-encode a secret's placeholder.
import type { Protocol } from "./protocol.ts";
import { PROTOCOLS } from "./registry.ts";

/** A version segment, Gemini's and Novita's `VERSION/openai`, an Azure deployment, or Vertex AI. */
const BASE_PATH =
  /\/(v\d+((alpha|beta)\d*)?(\/openai)?|openai\/deployments\/[^/]+|endpoints\/openapi)$/;

interface EndpointParts {
  /** The URL without its query and trailing slashes. */
  location: string;
  /** Empty, or starts with "?". */
  query: string;
  /** Set if `location` ends with a protocol's route: the longest such route. */
  route?: string;
}

/** A protocol's path relative to a base path, such as `/chat/completions`. */
function getRoute({ path }: Protocol): string {
  return path.replace(/^\/v\d+(?=\/)/, "");
}

function getPath(location: string): string {
  return location.replace(/^\w+:\/\/[^/]*/, "");
}

function splitEndpoint(endpoint: string): EndpointParts {
  const [, location, query] = /^([^?]*?)\/*(\?.*|)$/s.exec(endpoint)!;
  const [route] = Object.values(PROTOCOLS).map(getRoute)
    .filter((route) => getPath(location).endsWith(route)).sort((a, b) => b.length - a.length);
  return { location, query, route };
}

/** The APIs whose full URL `endpoint` is. A prefix such as `http://gateway/messages` has none. */
export function listEndpointApis(endpoint: string): Protocol["name"][] {
  const { location, route } = splitEndpoint(endpoint);
  if (!route) return [];
  const hasBasePath = BASE_PATH.test(getPath(location).slice(0, -route.length));
  if (!hasBasePath && route.lastIndexOf("/") === 0) return [];
  return Object.values(PROTOCOLS).filter((protocol) => getRoute(protocol) === route)
    .map(({ name }) => name);
}

/** The URL to which the requests of `api` are posted. */
export function resolveRequestUrl(endpoint: string, api: Protocol["name"]): string {
  const { location, query, route } = splitEndpoint(endpoint);
  const protocol = PROTOCOLS[api];
  if (route === getRoute(protocol)) return endpoint;
  const url = BASE_PATH.test(getPath(location)) && !location.endsWith("/v1")
    ? location + getRoute(protocol)
    : location.replace(/(?<!\/)\/v1$/, "") + protocol.path;
  return url + query;
}

/**
 * The URL of a control route, given the result of `resolveRequestUrl`. `/v1/models` is a sibling of
 * the request's route; any other `path` is relative to the server's root. The query is kept.
 */
export function resolveControlUrl(requestUrl: string, path: string): string {
  const { location, query, route = "" } = splitEndpoint(requestUrl);
  const base = location.slice(0, location.length - route.length);
  const url = route && path.startsWith("/v1/")
    ? base + path.slice("/v1".length)
    : base.replace(/(?<!\/)\/v1$/, "") + path;
  return url + (path.includes("?") ? query.replace("?", "&") : query);
}
