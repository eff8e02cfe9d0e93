import { type Child, createElement as h, setChildren } from "../ui/dom.ts";
import * as ui from "../ui/components.ts";
import { fetchJson } from "./api_client.ts";
import { type ApiExample, createApiExample } from "./api_example.ts";
import { renderLazyDetails } from "./lazy_details.ts";
import type { Message, OpenApi, Operation, Schema } from "./openapi_types.ts";
import type { UrlState } from "./router.ts";

/** Resolves a `$ref` within `spec`. Returns `part` itself if it is not a reference. */
function resolveRef<Part extends object>(spec: OpenApi, part: Part): Part {
  const keys = (part as Schema).$ref?.split("/").slice(1);
  return keys?.reduce((node, key) => node[key as never], spec as object) as Part ?? part;
}

function formatType(schema: Schema): string {
  const values = "const" in schema ? [schema.const] : schema.enum;
  if (schema.$ref) return schema.$ref.split("/").at(-1)!;
  if (values) return values.map((value) => JSON.stringify(value)).join(" | ");
  if (schema.items) return `list of ${formatType(schema.items)}`;
  const range = schema.maximum === undefined ? "" : ` ${schema.minimum} to ${schema.maximum}`;
  const options = (schema.anyOf ?? schema.oneOf)?.map(formatType) ?? [schema.type ?? "any"].flat();
  return [...new Set(options)].join(" | ") + range;
}

/** Lists the properties of an object schema, or of the objects in an array, map or union. */
function listFields(spec: OpenApi, schema: Schema): [string, Schema, isRequired: boolean][] {
  const resolved = resolveRef(spec, schema);
  const { properties = {}, required = [], items, anyOf, oneOf, additionalProperties } = resolved;
  const names = Object.keys(properties);
  if (names.length > 0) {
    return names.map((name) => [name, properties[name], required.includes(name)]);
  }
  if (typeof additionalProperties === "object") return [["{name}", additionalProperties, true]];
  const variants = (anyOf ?? oneOf ?? (items ? [items] : []))
    .filter((variant) => listFields(spec, variant).length > 0);
  if (variants.length === 1) return listFields(spec, variants[0]);
  return variants.map((variant) => ["variant", variant, true]);
}

function renderSchemaTree(spec: OpenApi, name: string, schema: Schema, isRequired = true): Child {
  const details = [formatType(schema)];
  if (!isRequired) details.push("optional");
  if (schema.default !== undefined) details.push(`default ${JSON.stringify(schema.default)}`);
  const description = schema.description && renderCodeSpans(` ${schema.description}`);
  const line = [h("code", name), h("span.muted", ` ${details.join(", ")}`), description];
  const fields = listFields(spec, schema);
  if (fields.length === 0) return h("div.leaf", line);
  return renderLazyDetails(line, () => fields.map((field) => renderSchemaTree(spec, ...field)));
}

/** Renders a CommonMark description. Only code spans are supported. */
function renderCodeSpans(text = ""): Child {
  return text.split("`").map((part, index) => index % 2 ? h("code", part) : part);
}

function renderContentTypes(spec: OpenApi, { content = {} }: Message): Child {
  return Object.entries(content)
    .map(([type, { schema = {} }]) => h("div.tree", renderSchemaTree(spec, type, schema)));
}

/** The Clipboard API is unavailable over plain HTTP, where the text is selected instead. */
function renderCodeBlock(title: string, text: string): Child {
  const code = h("pre", { tabindex: 0, "aria-label": title }, text);
  const copyText = async (): Promise<void> => {
    const isCopied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
    if (!isCopied) getSelection()!.selectAllChildren(code);
    setChildren(button, isCopied ? "Copied" : "Selected");
  };
  const button = h(
    "button.link",
    { click: copyText, blur: () => setChildren(button, "Copy") },
    "Copy",
  );
  return h("div.example", h("div.actions", h("h3", title), button), code);
}

function renderExample({ command, body, tokenHeader }: ApiExample): Child {
  const tokenText = tokenHeader
    ? ["Token header: ", h("code", tokenHeader)]
    : "No token is required.";
  return [
    renderCodeBlock("curl", command),
    h("p.footnote", tokenText, body === undefined && " · No request body."),
    body !== undefined && renderCodeBlock("Example body", body),
  ];
}

function renderOperation(spec: OpenApi, operation: Operation): Child {
  const parameters = (operation.parameters ?? []).map((item) => resolveRef(spec, item));
  const responses = Object.entries(operation.responses)
    .map(([status, response]) => ({ status, ...resolveRef(spec, response) }));
  return [
    parameters.length > 0 && ui.renderTable("Parameters", parameters, [
      ["Parameter", ({ name }) => h("code", name), "key"],
      ["In", (item) => item.in, "text"],
      ["Value", ({ schema }) => formatType(schema), "multiline"],
    ]),
    operation.requestBody &&
    [h("h3", "Request body"), renderContentTypes(spec, operation.requestBody)],
    ui.renderTable("Responses", responses, [
      ["Status", ({ status }) => status, "key"],
      [
        "Response",
        (item) => [renderCodeSpans(item.description), renderContentTypes(spec, item)],
        "multiline",
      ],
    ]),
  ];
}

export async function renderApiReferenceView(
  _: string,
  signal: AbortSignal,
  url: UrlState,
): Promise<Child> {
  const spec = await fetchJson<OpenApi>("openapi.json", { signal });
  const baseUrl = new URL(".", location.href).href.slice(0, -1);
  const openRoutes = new Set(url.query.getAll("open"));
  const operations = Object.entries(spec.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => {
      const description = h("span.muted", renderCodeSpans(operation.summary));
      const summary = [h("b", method.toUpperCase()), h("code", path), description];
      const details = renderLazyDetails(summary, () => [
        renderExample(createApiExample(baseUrl, method, path, operation)),
        renderOperation(spec, operation),
      ], openRoutes.has(operation.operationId));
      details.addEventListener("toggle", () => {
        openRoutes[details.open ? "add" : "delete"](operation.operationId);
        url.replaceQuery({ open: [...openRoutes] });
      });
      return details;
    })
  );
  const subtitle = `runbind ${spec.info.version}. This page uses only these routes.`;
  const link = h("a.button", { href: "openapi.json" }, "openapi.json");
  const tokenText = spec.security.length > 0
    ? "This service requires a token: set `RUNBIND_TOKEN` in your shell."
    : "This service requires no token, and ignores the `Authorization` header.";
  const usage = `${tokenText} Set \`RUN_ID\` and \`BASELINE_ID\` to ids of runs, and ` +
    "`TRACE_SHA256` to the digest of a stored trace.";
  return [
    ui.renderHeading("API reference", subtitle, link),
    ui.renderNotice("info", "Every route has a curl command. ", renderCodeSpans(usage)),
    h("div.card.operations", operations),
  ];
}
