// Detects credentials by name or by format, and defines the placeholder that replaces them.
import { isObject, type JsonObject, parseJsonOrKeep } from "../util/json.ts";
import { getEngineWorkload, listEngineUrls } from "./engine_settings.ts";
import type { Manifest } from "./manifest.ts";
import { createValidationError } from "./validation_error.ts";

/** Valid in an endpoint's path and query, and in `extra`. It is substituted after hashing. */
export const SECRET_PLACEHOLDER = /\{secret:([A-Z0-9_]{1,64})\}/g;

/** Both patterns match a name in snake case. */
const CREDENTIAL_NAME = new RegExp(
  "((^|_)(passphrase|pass|pwd|credentials?|cookie|signature|sig|jwt|bearer|o?auth|authorization|" +
    "authentication|key|token)|secrets?|passw(or)?ds?|(api|access|auth|secret)_?(key|token)s?)" +
    "(_(id|value|header|v?\\d+|prod|production|staging|dev|test|primary|secondary))*$",
);
const ORDINARY_NAME = new RegExp(
  "(^|_)((cache|routing|session|partition|shard|affinity|idempotency|sort|public|replay|" +
    "input|output)_key|([be]os|eot|eom|pad|unk|sep|cls|mask|stop|start|end|first|last|next|" +
    "special|think|image|audio|video|prefix|suffix|middle)_token|token_id)$",
);

/** Formats that do not occur by chance in a prompt fragment, model name or label. */
const CREDENTIAL_FORMATS = [
  /(?<![a-z0-9])(sk|nvapi|xai|pplx|glpat|xox[abprs])-[\w-]{16,}/,
  /(?<![a-z0-9])(hf|gsk|gh[opsu]|github_pat|r8|rpa|fw|[sr]k_live)_[A-Za-z0-9]{16,}/,
  /\b(A[KS]IA[A-Z0-9]{16}|AIza[\w-]{35})/,
  /\beyJ[\w-]{8,}\.[\w-]{8,}\./,
  /-----BEGIN [A-Z ]*PRIVATE KEY/,
  /^bearer +[\w.~+/-]{8,}=*$/i,
  /^Basic +(?![A-Z]?[a-z]+$)[A-Za-z0-9+/]{8,}=*$/,
  /:\/\/[^\s/@]*[^\s/@:]@/,
];

function toSnakeCase(name: string): string {
  return name.replace(/([a-z0-9])([A-Z])/g, "$1_$2").toLowerCase().replace(/\W/g, "_");
}

/** Whether `name` denotes a credential. Some string values show that a generic name does not. */
function isCredentialName(name: string, value?: unknown): boolean {
  const snakeCase = toSnakeCase(name);
  const text = typeof value === "string" ? value : "";
  const isSpecialToken = snakeCase.endsWith("token") && /^(<.{1,30}>|\[[A-Z_/]+\])$/.test(text);
  if (isSpecialToken || snakeCase === "key" && /^[a-z_]{1,12}$/.test(text)) return false;
  return CREDENTIAL_NAME.test(snakeCase) && !ORDINARY_NAME.test(snakeCase);
}

function hasCredentialFormat(text: string): boolean {
  const parameters = [...text.matchAll(/[?&;]([\w.-]+)=[^\s&;]/g)];
  return CREDENTIAL_FORMATS.some((pattern) => pattern.test(text)) ||
    parameters.some(([, name]) => isCredentialName(name));
}

/** Model names mix letters and digits as random strings do: `mixtral8x7bv01`. */
const MODEL_FAMILY = /llama|qwen|mi[sx]tral|deepseek|gemma|gemini|claude|minimax|gpt[34]|instruct/i;

function isRandomAlphanumeric(text: string): boolean {
  const { length } = text;
  // A name has a few long words; a random string changes character class often.
  const wordCount = text.match(/\d+|[A-Z]?[a-z]+|[A-Z]+(?![a-z])/g)!.length;
  if (wordCount === 1) return length >= 24 && /\D/.test(text);
  if (MODEL_FAMILY.test(text) && text === text.toLowerCase()) return false;
  if (length / wordCount >= 3 && /([A-Z][a-z]{3}.*){2}|instruct/.test(text)) return false;
  return wordCount >= 6 || length >= 20 || length >= 16 && /^[0-9a-f]+$/i.test(text);
}

/** Unlike a name, base64url has few separators, and its case changes rarely start a word. */
function isRandomBase64Url(text: string): boolean {
  const caseChanges = text.match(/[a-z]\d*(?=[A-Z](?![a-z]{3}))|[A-Z]\d*[A-Z\d](?=[a-z])/g) ?? [];
  const separatorCount = text.split(/[-_]/).length - 1;
  return caseChanges.length >= Math.max(2, separatorCount) && !MODEL_FAMILY.test(text);
}

/** Whether `text` contains a UUID or a random identifier, unlike `Qwen2.5-72B-Instruct`. */
function hasRandomPart(text: string): boolean {
  return /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/i.test(text) ||
    (text.match(/[A-Za-z0-9]{12,}/g) ?? []).some(isRandomAlphanumeric) ||
    (text.match(/[\w-]{20,}/g) ?? []).some(isRandomBase64Url);
}

export function isCredentialHeader(name: string, value: string): boolean {
  // A false positive only requires a header to be scoped, so a keyword anywhere in `name` counts.
  const hasKeyword = /auth|key|token(?!s|iz)|secret|cookie/.test(name) &&
    !ORDINARY_NAME.test(toSnakeCase(name));
  // Trace and tenant ids are random too, but grant no access.
  return hasKeyword || isCredentialName(name) || hasCredentialFormat(value) ||
    hasRandomPart(value) && !/-id$|^traceparent$/.test(name);
}

function hasCredentialInPath(endpoint: string): boolean {
  // `URL.pathname` would drop the segments before a "..".
  const segments = endpoint.replace(SECRET_PLACEHOLDER, "").split("?")[0].split("/").slice(3).map((
    segment,
  ) => segment.replace(/%([0-7][0-9a-f])/gi, (_, hex) => String.fromCharCode(parseInt(hex, 16))));
  return segments.some((segment, index) =>
    hasCredentialFormat(segment) || hasCredentialFormat(`?${segment}`) || hasRandomPart(segment) ||
    /secret(?!ar|s?$)|password|^(sk|tok|token|key|api-?key)[-_](?=.*\d).{6}/i.test(segment) ||
    /^(api[-_]?)?(key|token|secret)s?$/i.test(segments[index - 1] ?? "") &&
      !/^(v\d+)?$/.test(segment)
  );
}

/** A key can have any name (`code`, `k`), so only these parameters may have a literal value. */
const PUBLIC_PARAMETER = new RegExp(
  "(^|_)(version|beta|alt|format|model|deployment|region|location|project|tenant|team|provider|" +
    "priority|tier|env|environment|stage)$",
);

function hasCredentialInQuery(endpoint: string): boolean {
  const query = endpoint.replace(SECRET_PLACEHOLDER, "\0").replace(/^[^?]*\??/, "");
  return [...new URLSearchParams(query)].some(([name, value]) =>
    hasRandomPart(name) || value !== "\0" &&
      (!PUBLIC_PARAMETER.test(toSnakeCase(name)) || !/^[\w.:/-]*$/.test(value) ||
        hasRandomPart(value) || hasCredentialFormat(value))
  );
}

function isLiteral(text: string): boolean {
  return text !== "" && text.search(SECRET_PLACEHOLDER) < 0;
}

/** Whether `text` has a credential in embedded JSON or, with `isHeader`, in `name: value` form. */
function hasEmbeddedCredential(text: string, isHeader: boolean): boolean {
  const members = [...text.matchAll(/"([\w.-]+)"\s*:\s*"([^"]*)"/g)];
  if (isHeader) members.push(...text.matchAll(/^([\w.-]+): *(.*)/gm));
  return members.some(([, name, value]) => isLiteral(value) && isCredentialName(name, value));
}

/** Yields the path of each credential. `isNamed` is true inside a field with a credential's name. */
function* findCredentials(value: unknown, path: string[], isNamed = false): Generator<string[]> {
  const isHeader = path.some((key) => /headers?$/i.test(key));
  if (typeof value === "string") {
    if (
      isNamed && isLiteral(value) || hasEmbeddedCredential(value, isHeader) ||
      hasCredentialFormat(value.replace(SECRET_PLACEHOLDER, ""))
    ) yield path;
  } else if (typeof value === "number") {
    // Smaller numbers are counts and vocabulary indexes.
    if (isNamed && value >= 1e6) yield path;
  } else if (Array.isArray(value)) {
    const isNamedPair = isHeader && value.length === 2 && typeof value[0] === "string" &&
      isCredentialName(value[0]);
    for (const [index, item] of value.entries()) {
      yield* findCredentials(item, [...path, String(index)], isNamed || isNamedPair && index === 1);
    }
  } else if (isObject(value)) {
    for (const [key, item] of Object.entries(value)) {
      const isItemNamed = isCredentialField(value, key, path.at(-1), isNamed);
      // A key that is itself a credential must not appear in the error's path.
      if (hasCredentialFormat(key)) yield path;
      else yield* findCredentials(item, [...path, key], isItemNamed);
    }
  }
}

function isCredentialField(
  parent: JsonObject,
  key: string,
  parentKey = "",
  isParentNamed = false,
): boolean {
  // The keys of these objects are user-defined names of engines and of JSON Schemas.
  const isDefinition = /^(engines|properties|\$defs|definitions)$/.test(parentKey);
  if (isDefinition && isObject(parent[key]) || key === "type") return false;
  if ("value" in parent && ["name", "key"].includes(key)) return false;
  const name = key === "value" ? parent.name ?? parent.key : key;
  return isParentNamed || typeof name === "string" && isCredentialName(name, parent[key]);
}

/**
 * Whether text that a user has typed may contain a credential. It may be incomplete JSON. With
 * `isUrl`, it is a URL, whose scheme may be missing.
 */
export function hasCredentialInText(text: string, isUrl = false): boolean {
  const literalText = text.replace(SECRET_PLACEHOLDER, "");
  const hasScheme = /^\w+:\/\//.test(text);
  if (isUrl && (/[#@\s]/.test(text) || !hasScheme && hasRandomPart(text))) return true;
  const urls = isUrl ? [hasScheme ? text : `http://${text}`] : text.match(/https?:\/\/[^\s",]+/g);
  // A port that is not a number is the start of a password.
  const hasUrlCredential = (url: string): boolean =>
    hasCredentialInPath(url) || hasCredentialInQuery(url) ||
    /^\w+:\/\/[^/:[]*:\d*[^\d/?]/.test(url);
  if (urls?.some(hasUrlCredential) || hasCredentialFormat(literalText)) return true;
  const value = parseJsonOrKeep(text);
  if (typeof value === "object") return !findCredentials(value, []).next().done;
  const members = literalText.replaceAll("\\", "").matchAll(
    /([\w.-]{1,64})["']?\s*[:=]\s*(?=["']?([^\s"',}][^"',}]{0,64}))/g,
  );
  return members.some(([, name, start]) =>
    isCredentialName(name, start) || hasCredentialFormat(start)
  );
}

/**
 * Rejects a manifest that contains a credential, which could not be removed from the signed report.
 * The check is separate from the schema, so that an existing report with one still verifies.
 */
export function rejectCredentials(manifest: Pick<Manifest, "engines">): void {
  const paths = [
    ...findCredentials(manifest, []),
    ...listEngineUrls(manifest)
      .filter(({ url }) => hasCredentialInPath(url) || hasCredentialInQuery(url))
      .map(({ engine, field }) => ["engines", engine, field]),
  ].map((keys) => keys.map((key) => key.slice(0, 64)).join("."));
  if (paths.length === 0) return;
  const acceptsPlaceholder = (path: string): boolean =>
    /^workload\.extra\.|^engines\..*\.(endpoint$|power_metrics$|extra\.)/.test(path);
  const problems = [...new Set(paths)].map((path) => ({
    path,
    message: "appears to contain a credential, which the report would publish: " +
      (acceptsPlaceholder(path) ? "replace it with {secret:NAME}" : "remove it"),
  }));
  const error = createValidationError("invalid_manifest", "the manifest", problems);
  if (!paths.some(acceptsPlaceholder)) throw error;
  throw error.withAdvice({ action: "set", field: "secrets.NAME", purpose: "to the credential" });
}

/** Each placeholder in the requests to `engine` and its exporter, with the host that receives it. */
export function listSecretUses(
  manifest: Manifest,
  engine: string,
): { name: string; host: string }[] {
  const { extra } = getEngineWorkload(manifest, engine);
  return listEngineUrls(manifest).filter((entry) => entry.engine === engine)
    .flatMap(({ field, url }) =>
      [...JSON.stringify([url, field === "endpoint" && extra]).matchAll(SECRET_PLACEHOLDER)]
        .map(([, name]) => ({ name, host: new URL(url).hostname }))
    );
}

export function listSecretNames(manifest: Manifest, engine: string): string[] {
  return [...new Set(listSecretUses(manifest, engine).map(({ name }) => name))];
}
