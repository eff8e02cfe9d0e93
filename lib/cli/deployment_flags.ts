// The flags that declare an engine's GPUs, price and power exporter.
import type { JsonObject } from "../util/json.ts";
import { throwFlagError } from "./flags.ts";

interface DeploymentFlag {
  name: string;
  field: string;
  parse(text: string, flagName: string): unknown;
  /** The field that this one replaces, so that a flag overrides a price of the other kind. */
  replaces?: string;
  /** Whether repeating the flag makes a list. Otherwise the last value applies. */
  isRepeatable?: boolean;
}

function parseDecimal(text: string, flagName: string): number {
  if (/^(\d+\.?\d*|\.\d+)$/.test(text.trim())) return Number(text);
  throwFlagError(
    `${flagName} needs a non-negative number such as 2.50, with a decimal point and without a ` +
      "comma, a currency sign or a unit",
  );
}

function parseTokenPrices(text: string, flagName: string): JsonObject {
  const parts = text.split(",");
  // "0,60" is a price with a decimal comma, rather than free input.
  const hasDecimalComma = /^\s*(0,\d*[1-9]\d*|\d+,0\d+)\s*$/.test(text);
  if (parts.length !== 2 || hasDecimalComma) {
    throwFlagError(
      `${flagName} needs an input and an output price with decimal points, such as 0.15,0.60`,
    );
  }
  const [input, output] = parts.map((part) => parseDecimal(part, flagName));
  return { input, output };
}

function parseGpuIndexes(text: string, flagName: string): number[] {
  return text.split(",").flatMap((part) => {
    const [, first, last = first] = /^\s*(\d{1,4})(?:-(\d{1,4}))?\s*$/.exec(part) ?? [];
    if (!(+last >= +first)) throwFlagError(`${flagName} needs GPU indexes, such as 0,1 or 4-7`);
    return Array.from({ length: +last - +first + 1 }, (_, offset) => +first + offset);
  });
}

/** By commander's attribute name. */
export const DEPLOYMENT_FLAGS: Record<string, DeploymentFlag> = {
  gpus: { name: "--gpus", field: "gpus", parse: parseDecimal },
  pricePerHour: {
    name: "--price-per-hour",
    field: "price_per_hour",
    parse: parseDecimal,
    replaces: "price_per_million_tokens",
  },
  pricePerMillionTokens: {
    name: "--price-per-million-tokens",
    field: "price_per_million_tokens",
    parse: parseTokenPrices,
    replaces: "price_per_hour",
  },
  powerMetrics: {
    name: "--power-metrics",
    field: "power_metrics",
    parse: (text) => text,
    isRepeatable: true,
  },
  powerGpus: { name: "--power-gpus", field: "power_gpus", parse: parseGpuIndexes },
};

/** Applies flags of one precedence to an engine. Two kinds of price remain, for the schema to reject. */
export function applyDeploymentFlags(
  engine: JsonObject,
  values: { flag: DeploymentFlag; value: string }[],
): void {
  for (const { flag } of values) if (flag.replaces) delete engine[flag.replaces];
  for (const [flag, occurrences] of Map.groupBy(values, ({ flag }) => flag)) {
    const parsed = occurrences.map(({ value }) => flag.parse(value, flag.name));
    engine[flag.field] = flag.isRepeatable && parsed.length > 1 ? parsed : parsed.at(-1);
  }
}
