import { escapeShellArgument } from "../../../util/shell.ts";
import type { RunRequestBody } from "./form/build_request.ts";

/** Formats the request as a POSIX shell command. It is meant to be shared, so it omits secrets. */
export function formatCurlCommand(
  url: string,
  { api_keys, headers, secrets, tokenizer: _tokenizer, ...publicFields }: RunRequestBody,
  hasToken: boolean,
): string {
  const maskValues = (values: object, placeholder: string) =>
    Object.fromEntries(Object.keys(values).map((name) => [name, placeholder]));
  const maskByEngine = (valuesByEngine?: Record<string, object>) =>
    valuesByEngine && Object.fromEntries(
      Object.entries(valuesByEngine).map((
        [engine, values],
      ) => [engine, maskValues(values, "VALUE")]),
    );
  const body = {
    ...publicFields,
    api_keys: api_keys && maskValues(api_keys, "KEY"),
    headers: maskByEngine(headers),
    secrets: maskByEngine(secrets),
  };
  return [
    `curl ${escapeShellArgument(url)}`,
    hasToken && '-H "Authorization: Bearer $RUNBIND_TOKEN"',
    "-H 'Content-Type: application/json'",
    `--data-binary ${escapeShellArgument(JSON.stringify(body, null, 2))}`,
  ].filter(Boolean).join(" \\\n  ");
}
