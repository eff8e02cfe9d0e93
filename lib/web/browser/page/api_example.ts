import { EXAMPLE_FILE_KEY, EXAMPLE_RUN_IDS } from "../../../schema/api_examples.ts";
import { escapeShellArgument } from "../../../util/shell.ts";
import type { Operation } from "./openapi_types.ts";
import { formatUrl } from "./router.ts";

const PATH_VARIABLES: Record<string, string> = { id: "RUN_ID", sha256: "TRACE_SHA256" };
const TOKEN_HEADER = "Authorization: Bearer $RUNBIND_TOKEN";

export interface ApiExample {
  /** A POSIX shell command, with shell variables for the token and the ids. */
  command: string;
  /** Undefined if the route takes no body. */
  body?: string;
  /** Undefined if the route is public. */
  tokenHeader?: string;
}

function formatBodyArgument(body: string): string {
  return Object.entries(EXAMPLE_RUN_IDS).reduce(
    (argument, [variable, id]) => argument.replaceAll(id, () => `'"$${variable}"'`),
    escapeShellArgument(body),
  );
}

/** Derives the example of an operation of the OpenAPI document. `baseUrl` has no trailing slash. */
export function createApiExample(
  baseUrl: string,
  method: string,
  path: string,
  { parameters = [], requestBody, responses, security }: Operation,
): ApiExample {
  const [mediaType, content] = Object.entries(requestBody?.content ?? {})[0] ?? [];
  const { example = {}, [EXAMPLE_FILE_KEY]: file } = content ?? {};
  const formatBody = (indent?: number): string =>
    typeof example === "string" ? example : JSON.stringify(example, null, indent);
  const query = Object.fromEntries(parameters.map(({ name, example }) => [name, example]));
  const pathText = path.replace(
    /\{(\w+)\}/g,
    (_, name) => `$${PATH_VARIABLES[name] ?? name.toUpperCase()}`,
  );
  // The URL is in double quotes, so that its variables expand.
  const url = formatUrl(baseUrl.replace(/[$`"\\]/g, "\\$&") + pathText, query);
  const isDefaultMethod = method === (content ? "post" : "get");
  const isEventStream = responses[200]?.content?.["text/event-stream"] !== undefined;
  const tokenHeader = security?.length === 0 ? undefined : TOKEN_HEADER;
  const lines = [
    `curl ${isEventStream ? "-N " : ""}${
      isDefaultMethod ? "" : `-X ${method.toUpperCase()} `
    }"${url}"`,
    tokenHeader && `-H "${tokenHeader}"`,
    content && `-H 'Content-Type: ${mediaType}'`,
    content && `--data-binary ${file ? `@${file}` : formatBodyArgument(formatBody())}`,
  ];
  return {
    command: lines.filter(Boolean).join(" \\\n  "),
    body: content && formatBody(2),
    tokenHeader,
  };
}
