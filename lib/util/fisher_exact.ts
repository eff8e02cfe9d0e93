// Fisher's exact test of two pass rates, and its power.

export interface PassCounts {
  passed: number;
  checked: number;
}

const logFactorials = [0];

function getLogFactorial(n: number): number {
  for (let next = logFactorials.length; next <= n; next++) {
    logFactorials.push(logFactorials[next - 1] + Math.log(next));
  }
  return logFactorials[n];
}

function computeLogChoose(n: number, k: number): number {
  return getLogFactorial(n) - getLogFactorial(k) - getLogFactorial(n - k);
}

function computeBinomialProbability(n: number, k: number, rate: number): number {
  if (rate === 0 || rate === 1) return Number(k === rate * n);
  return Math.exp(computeLogChoose(n, k) + k * Math.log(rate) + (n - k) * Math.log1p(-rate));
}

/** The one-sided p-value that `sample` passes less often than `reference`. */
export function computeFisherPValue(reference: PassCounts, sample: PassCounts): number {
  const passCount = reference.passed + sample.passed;
  const logTotal = computeLogChoose(reference.checked + sample.checked, passCount);
  let sum = 0;
  for (let passed = Math.max(0, passCount - reference.checked); passed <= sample.passed; passed++) {
    sum += Math.exp(
      computeLogChoose(sample.checked, passed) +
        computeLogChoose(reference.checked, passCount - passed) - logTotal,
    );
  }
  return Math.min(1, sum);
}

/**
 * Returns the test's power as a function of the sample's true pass rate. The reference's true rate
 * is taken to be its observed one.
 */
export function createPowerFunction(
  reference: PassCounts,
  sampleCount: number,
  significance: number,
): (passRate: number) => number {
  const { checked } = reference;
  /** By the sample's pass count: the probability that the test rejects. */
  const rejections = new Float64Array(sampleCount + 1);
  // The number of pass counts that are rejected grows with the reference's pass count.
  for (let passed = 0, rejectedCount = 0; passed <= checked; passed++) {
    const weight = computeBinomialProbability(checked, passed, reference.passed / checked);
    if (weight < 1e-9) continue;
    while (
      computeFisherPValue({ passed, checked }, { passed: rejectedCount, checked: sampleCount }) <
        significance
    ) rejectedCount++;
    for (let index = 0; index < rejectedCount; index++) rejections[index] += weight;
  }
  return (passRate) =>
    rejections.reduce(
      (sum, rejection, passed) =>
        sum + rejection * computeBinomialProbability(sampleCount, passed, passRate),
      0,
    );
}
