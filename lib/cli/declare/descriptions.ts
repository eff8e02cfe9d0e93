// An engine's build, configuration and hardware, each specified as text or as @FILE.
import { Buffer } from "node:buffer";
import { basename } from "node:path";
import { createInputError } from "../../util/error.ts";
import { formatCountWithNoun } from "../../util/format.ts";
import { encodeUtf8 } from "../../util/hash.ts";
import { readAllBytes } from "../../util/read_all.ts";
import { readSource } from "../../util/source.ts";
import { type CliContext, resolveUserPath } from "../context.ts";
import { isDirectory } from "../files.ts";
import { throwFlagError } from "../flags.ts";
import { createFileSource, createTextSource, type DigestSource } from "./digest_source.ts";

const MAX_CONFIGURATION_BYTES = 1024 * 1024;

/** A bare `token` is not matched: in an engine's settings it is rarely a secret. */
const SECRET_PATTERN =
  /((?:(?:api|access|secret)[-_]?key|(?:hf|hub|api|auth|access)[-_]?token|secret|password)["']?(?: *[=:] *| +)["']?)(?!--)[^ \t\r\n"',]+/gi;

export async function resolveDescription(
  value: string,
  flag: string,
  context: CliContext,
): Promise<DigestSource> {
  if (value.trim() === "") throwFlagError(`${flag} has an empty description`);
  const path = resolveUserPath(context, value.replace(/^@/, ""));
  const isFile = await isDirectory(path) === false;
  if (!value.startsWith("@")) {
    if (!isFile) return createTextSource(value, "the literal text");
    throwFlagError(
      `${flag} names a file; prefix it with @ to hash its content`,
    );
  }
  if (!isFile) throw createInputError("unreadable_file", `${flag}: the path after @ is not a file`);
  return createFileSource([path], flag);
}

/**
 * Masks secrets before hashing. Otherwise the digest would allow a brute-force search for a password,
 * and rotating a key would change the configuration's digest.
 */
export async function redactSecrets(
  { content, description }: DigestSource,
): Promise<DigestSource> {
  const bytes = "text" in content ? content.text : await readAllBytes(
    readSource({ path: content.paths[0] }, basename(content.paths[0])),
    "a configuration",
    MAX_CONFIGURATION_BYTES,
  );
  // Latin-1 round-trips every byte, whatever the file's encoding.
  const text = Buffer.from(typeof bytes === "string" ? encodeUtf8(bytes) : bytes).toString(
    "latin1",
  );
  const secretCount = text.match(SECRET_PATTERN)?.length;
  return createTextSource(
    Buffer.from(text.replace(SECRET_PATTERN, "$1REDACTED"), "latin1"),
    secretCount
      ? `${description}, with ${formatCountWithNoun(secretCount, "secret")} masked`
      : description,
  );
}

/** Groups the values of a `[name=]description` flag by engine. An unnamed value is the default. */
export function groupValuesByEngine(
  values: string[],
  flag: string,
  names: string[],
): Map<string, string> {
  const valueByEngine = new Map<string | undefined, string>();
  for (const value of values) {
    const name = names.find((engine) => value.startsWith(`${engine}=`));
    if (name === undefined && /^[\w.:-]+=/.test(value)) {
      const message = `${flag} begins with a name that no --url has; use ${names.join("=, ")}=`;
      throwFlagError(message);
    }
    if (valueByEngine.has(name)) {
      throwFlagError(`${flag} is specified twice for ${name ?? "all engines"}`);
    }
    valueByEngine.set(name, name === undefined ? value : value.slice(name.length + 1));
  }
  return new Map(names.flatMap((name) => {
    const value = valueByEngine.get(name) ?? valueByEngine.get(undefined);
    return value === undefined ? [] : [[name, value]];
  }));
}
