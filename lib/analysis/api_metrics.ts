// The metrics that only some APIs have. Each is absent from the results of the other APIs.
import { STREAM_METRICS } from "../schema/applicability.ts";
import type { Metrics } from "../schema/report.ts";
import type { SampleAccumulator } from "./sample_accumulator.ts";
import { computeDistribution, computeSum, roundOrNull } from "./statistics.ts";

type ApiRates = Pick<
  Metrics["throughput"],
  "items_per_second" | "images_per_second" | "audio_seconds_per_second"
>;

function countImages(repeats: SampleAccumulator[]): number {
  return computeSum(repeats.map(({ sums }) => sums.images));
}

export function computeApiRates(repeats: SampleAccumulator[], seconds: number | null): ApiRates {
  const { hasItems, hasAudio } = repeats[0].api;
  const getRate = (key: "items" | "images" | "audioSeconds"): number | null =>
    roundOrNull(computeSum(repeats.map(({ sums }) => sums[key])) / (seconds ?? NaN));
  return {
    ...(hasItems && { items_per_second: getRate("items") }),
    ...(countImages(repeats) > 0 && { images_per_second: getRate("images") }),
    ...(hasAudio && { audio_seconds_per_second: getRate("audioSeconds") }),
  };
}

export function computeApiMetrics(
  repeats: SampleAccumulator[],
): Pick<Metrics, "not_applicable" | "real_time_factor" | "images"> {
  const { isStreamed, hasItems, hasAudio } = repeats[0].api;
  const images = countImages(repeats), imageFields = images > 0 ? { images } : {};
  if (isStreamed) return imageFields;
  const tokenMetrics = hasAudio ? ["input", "output"] : hasItems ? ["output"] : [];
  const factors = repeats.flatMap(({ realTimeFactors }) => realTimeFactors.getFilledBlocks())
    .flatMap((block) => [...block]);
  return {
    ...imageFields,
    not_applicable: [...STREAM_METRICS, ...tokenMetrics.map((kind) => `${kind}_tokens`)],
    ...(hasAudio && { real_time_factor: computeDistribution(Float64Array.from(factors).sort()) }),
  };
}
