// Resolves each engine's API key, headers and secrets. Error messages never include a value.
import { FRAMING_HEADERS, PRINTABLE_ASCII } from "../transports/header_maps.ts";
import type { RunOptions } from "../library/options.ts";
import { PROTOCOLS } from "../protocols/registry.ts";
import { isCredentialHeader, listSecretUses } from "../schema/credentials.ts";
import { getEngineWorkload } from "../schema/engine_settings.ts";
import type { Manifest } from "../schema/manifest.ts";
import { getSecretKey, isSecretKey } from "../transports/secrets.ts";
import type { HeaderMap } from "../transports/transport.ts";
import { createInputError } from "../util/error.ts";
import type { CliContext } from "./context.ts";

export interface HeaderFlag {
  /** Undefined for a header that applies to every engine. */
  engine?: string;
  name: string;
  value: string;
}

/** A value for one engine, with the flag or variable that supplied it. */
interface SourcedValue {
  value: string;
  source: string;
  /** For a credential: the flag or variable that would set it for this engine only. */
  scopedSource?: string;
  /** For a secret: the hosts that receive it. Any other value goes to the engine's host. */
  hosts?: string[];
}

export function parseHeaderFlags(flags: string[] = []): HeaderFlag[] {
  return flags.map((flag) => {
    // `Header=value` is valid too, and its value may be a URL.
    const [, engine, name, value] =
      /^(?:([\w.:-]+)=(?=[\w.-]+\s*:(?!\/\/)))?([\w.-]+)\s*[:=]\s*(.*)$/s.exec(flag.trim()) ?? [];
    if (!name || !PRINTABLE_ASCII.test(value)) {
      const message =
        '--header must be "Header: value" or "ENGINE=Header: value", in printable ASCII';
      throw createInputError("invalid_header", message);
    }
    if (FRAMING_HEADERS.includes(name.toLowerCase())) {
      throw createInputError("invalid_header", `--header cannot set ${name}`);
    }
    return { engine, name: name.toLowerCase(), value };
  });
}

/** Reads `<variable>_<ENGINE>`, else `variable`. An empty value means none. */
function readVariable(
  env: CliContext["env"],
  variable: string,
  engine: string,
): SourcedValue | undefined {
  const scopedSource = `${variable}_${engine.toUpperCase().replace(/\W/g, "_")}`;
  const source = env[scopedSource] === undefined ? variable : scopedSource;
  const value = env[source]?.trim();
  if (value && !PRINTABLE_ASCII.test(value)) {
    throw createInputError("invalid_header", `${source} must be printable ASCII`);
  }
  return value ? { value, source, scopedSource } : undefined;
}

function collectEngineHeaders(
  manifest: Manifest,
  engine: string,
  flags: HeaderFlag[],
  env: CliContext["env"],
): Map<string, SourcedValue> {
  const settings = new Map<string, SourcedValue>();
  const key = readVariable(env, "RUNBIND_API_KEY", engine);
  if (key) {
    const headers = PROTOCOLS[getEngineWorkload(manifest, engine).api].createHeaders(key.value);
    for (const [name, value] of Object.entries(headers)) settings.set(name, { ...key, value });
  }
  for (const { name, value } of flags.filter((flag) => flag.engine === undefined)) {
    const scopedSource = isCredentialHeader(name, value)
      ? `--header '${engine}=${name}: VALUE'`
      : undefined;
    settings.set(name, { value, source: `--header ${name}`, scopedSource });
  }
  for (const { name, value } of flags.filter((flag) => flag.engine === engine)) {
    settings.set(name, { value, source: `--header ${engine}=${name}` });
  }
  for (const [name, uses] of Map.groupBy(listSecretUses(manifest, engine), ({ name }) => name)) {
    const secret = readVariable(env, `RUNBIND_SECRET_${name}`, engine);
    if (secret) {
      settings.set(getSecretKey(name), {
        ...secret,
        hosts: uses.map(({ host }) => host),
      });
    }
  }
  return settings;
}

/** Returns the headers and secrets by engine. Throws if one credential would reach more than one host. */
export function resolveHeaders(
  manifest: Manifest,
  flags: HeaderFlag[],
  env: CliContext["env"],
): Record<string, HeaderMap> {
  const engines = Object.entries(manifest.engines).map(([engine, { endpoint }]) => ({
    engine,
    host: new URL(endpoint).hostname,
    settings: collectEngineHeaders(manifest, engine, flags, env),
  }));
  const credentials = engines
    .flatMap(({ host, settings }) =>
      [...settings.values()].map((setting) => ({ hosts: [host], ...setting }))
    )
    .filter(({ scopedSource }) => scopedSource);
  for (const [source, uses] of Map.groupBy(credentials, ({ source }) => source)) {
    const hosts = [...new Set(uses.flatMap(({ hosts }) => hosts))];
    if (hosts.length === 1) continue;
    const advice = uses.some(({ hosts }) => new Set(hosts).size > 1)
      ? "use different secret names for an engine and its power exporter"
      : uses[0].scopedSource === source
      ? "use engine names that differ in a letter or a digit"
      : `set one per engine instead: ${uses.map((use) => use.scopedSource).join(", ")}`;
    const message = `${source} would send one credential to ${hosts.join(" and ")}; ${advice}`;
    throw createInputError("unscoped_credential", message);
  }
  return Object.fromEntries(engines.map(({ engine, settings }) => [
    engine,
    Object.fromEntries([...settings].map(([name, { value }]) => [name, value])),
  ]));
}

/** Throws if a header is scoped to an engine that the manifest does not have. */
export function checkHeaderScopes({ engines }: Manifest, flags: HeaderFlag[]): void {
  if (flags.every(({ engine }) => engine === undefined || Object.hasOwn(engines, engine))) return;
  const message = '--header "ENGINE=Header: value" names an unknown engine; ' +
    `the engines are ${Object.keys(engines).join(", ")}`;
  throw createInputError("invalid_header", message);
}

/** Splits the result of `resolveHeaders` into the library's `headers` and `secrets` options. */
export function toCredentialOptions(
  headerMaps: Record<string, HeaderMap>,
): Pick<RunOptions, "headers" | "secrets"> {
  const selectEntries = (isSecret: boolean) =>
    Object.fromEntries(
      Object.entries(headerMaps).map(([engine, headers]) => [
        engine,
        Object.fromEntries(
          Object.entries(headers).filter(([key]) => isSecretKey(key) === isSecret)
            .map(([key, value]) => [key.replace(/^\{secret:|\}$/g, ""), value]),
        ),
      ]),
    );
  return { headers: selectEntries(false), secrets: selectEntries(true) };
}
