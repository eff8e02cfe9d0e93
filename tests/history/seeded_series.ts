import { createSeededRandom } from "../../lib/util/random.ts";

export interface SeriesOptions {
  length: number;
  /** The standard deviation of the logarithm. */
  noise: number;
  /** The level from each index on, relative to the initial level. */
  shifts?: Record<number, number>;
  /** The share of the values that are multiplied by 1.5. */
  outlierShare?: number;
  autocorrelation?: number;
}

/** Log-normal values around 100, with AR(1) noise. */
export function createSeries(seed: number, options: SeriesOptions): number[] {
  const { length, noise, shifts = {}, outlierShare = 0, autocorrelation = 0 } = options;
  const random = createSeededRandom(seed);
  const sampleNormal = () => Math.sqrt(-2 * Math.log(random())) * Math.cos(2 * Math.PI * random());
  let [level, error] = [1, sampleNormal()];
  return Array.from({ length }, (_, index) => {
    level = shifts[index] ?? level;
    error = autocorrelation * error + Math.sqrt(1 - autocorrelation ** 2) * sampleNormal();
    return 100 * level * Math.exp(noise * error) * (random() < outlierShare ? 1.5 : 1);
  });
}
