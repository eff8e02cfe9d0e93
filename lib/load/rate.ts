import type { Load } from "../schema/manifest.ts";
import { createSeededRandom, hashNumber, sampleGamma } from "../util/random.ts";
import { createProfileDefaults, type LoadProfile, type SessionTimeline } from "./load_profile.ts";

function createIntervalSampler(burstiness: number, seed: number): () => number {
  const random = createSeededRandom(hashNumber(seed, 0));
  return burstiness === Infinity ? () => 1 : () => sampleGamma(random, burstiness);
}

/**
 * Yields each session's position in an arrival process whose `requestCount` intervals are scaled to
 * sum to `span`. Without that, sampling error would change a short step's offered rate.
 */
export function* generateArrivalPositions(
  timeline: SessionTimeline,
  requestCount: number,
  seed: number,
  burstiness: number,
  span: number,
): Generator<number> {
  let sampleInterval = createIntervalSampler(burstiness, seed);
  let total = 0;
  for (let index = 0; index < requestCount; index++) total += sampleInterval();
  const scale = span / (total || 1);
  sampleInterval = createIntervalSampler(burstiness, seed);
  // A rate counts requests, so a session consumes one interval for each of its requests.
  for (let sessionIndex = 1, index = 0, sum = 0; index < requestCount; sessionIndex++) {
    yield sum * scale;
    const endIndex = timeline.getFirstRequestIndex(sessionIndex);
    for (; index < endIndex; index++) sum += sampleInterval();
  }
}

/** An open loop of `rate` requests per second, with gamma-distributed or constant intervals. */
export function createRateProfile(load: Load): LoadProfile {
  const { concurrency } = load;
  const rate = load.rate!;
  const burstiness = load.arrival === "constant" ? Infinity : load.burstiness ?? 1;
  return {
    ...createProfileDefaults(load),
    description: `${rate} req/s`,
    axis: { field: "rate", value: rate, min: 0.01, max: 1e6, isInteger: false },
    isClosedLoop: false,
    meanRate: rate,
    burstiness,
    getPeakLoad: () => ({ rate, concurrency }),
    createArrivalTimes: (timeline, requestCount, seed) =>
      generateArrivalPositions(
        timeline,
        requestCount,
        seed,
        burstiness,
        requestCount * 1000 / rate,
      ),
    getStepSize(_timeline, maxRequestCount, durationSeconds = Infinity) {
      const arrivalCount = Math.max(1, Math.round(rate * durationSeconds));
      const requestCount = Math.min(maxRequestCount, arrivalCount);
      return { requestCount, plannedSeconds: requestCount / rate };
    },
    coversDuration: (durationSeconds, requestCount) => requestCount >= rate * durationSeconds,
  };
}
