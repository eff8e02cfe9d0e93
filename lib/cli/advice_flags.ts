// Renders advice in the command line's terms: flags and environment variables.
import { type Advice, appendAdvice, type FieldFormatter } from "../util/advice.ts";
import { toErrorData } from "../util/error.ts";
import { escapeShellArgument } from "../util/shell.ts";
import { RUN_FLAGS } from "./run_flags.ts";
import { printToStderr, sanitizeText } from "./terminal.ts";

/** The fields that `RUN_FLAGS` does not have. */
const SETTING_BY_FIELD: Record<string, string> = {
  "allowed_targets": "RUNBIND_ALLOWED_TARGETS",
  "api_key": "RUNBIND_API_KEY",
  "ca_certificate": "DENO_CERT",
  "fleet.credentials":
    "RUNBIND_NATS_USER and RUNBIND_NATS_PASSWORD, RUNBIND_NATS_TOKEN or RUNBIND_NATS_CREDS",
  "fleet.tls": "RUNBIND_NATS_CA, RUNBIND_NATS_CERT and RUNBIND_NATS_KEY",
  "fleet.workers": "--workers",
  "host": "--host",
  "output": "--out",
  "port": "--port",
  "results": "--results",
  "signing_key": "RUNBIND_SIGNING_KEY",
  "store.directory": "RUNBIND_DATA",
  "temporary_directory": "TMPDIR",
  "token": "RUNBIND_TOKEN",
  "trusted_key": "--key",
  "workload.output_tokens": "--output-tokens",
  "workload.sample": "--sample (or use runbind sample)",
};

/** The flag of a snake_case option: `block_size` gives `--block-size`. */
export function toFlagName(option: string): string {
  return `--${option.replaceAll("_", "-")}`;
}

function findSetting(field: string, value: Advice["value"]): string | undefined {
  const [, prefix, name] = /^(secrets|workload\.sample)\.(.+)$/.exec(field) ?? [];
  if (prefix) return prefix === "secrets" ? `RUNBIND_SECRET_${name}` : toFlagName(name);
  const matchingFlags = RUN_FLAGS.filter((flag) => flag.field === field);
  const flag = matchingFlags.find(({ name }) => name.startsWith("--no-") === (value === false));
  return SETTING_BY_FIELD[field] ?? flag?.name;
}

export const formatFlag: FieldFormatter = (field, value, engine) => {
  const scope = engine === undefined ? "" : `${engine}=`;
  const [, extraField] = /^workload\.extra\.(.+)$/s.exec(field) ?? [];
  if (extraField) {
    return `--extra ${escapeShellArgument(scope + JSON.stringify({ [extraField]: value }))}`;
  }
  const setting = findSetting(field, value);
  if (!setting || value === undefined || typeof value === "boolean") return setting;
  return `${setting}${setting.startsWith("--") ? " " : "="}${scope}${value}`;
};

export function formatError(error: unknown): string {
  const { message, advice } = toErrorData(error);
  return appendAdvice(message, advice, formatFlag);
}

export function printError(error: unknown, suffix = ""): void {
  const { code } = toErrorData(error);
  printToStderr(`runbind: ${sanitizeText(formatError(error))}${suffix} [${code}]\n`);
}

/** The "Advice:" line of a verdict, or no line if no flag or variable applies. */
export function formatAdviceLines(advice: Advice[] = []): string[] {
  const alternatives = appendAdvice("", advice, formatFlag).replace(/^; /, "");
  const calibrationHint = advice.some(({ field }) => field === "client.threads")
    ? "; `runbind calibrate` finds the load that this machine can measure"
    : "";
  return alternatives ? [`Advice: ${alternatives}${calibrationHint}`] : [];
}
