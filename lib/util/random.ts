/** A 32-bit bijection in which each input bit affects every output bit. */
export function mix32(x: number): number {
  x = Math.imul(x ^ (x >>> 16), 0x85ebca6b);
  x = Math.imul(x ^ (x >>> 13), 0xc2b2ae35);
  return (x ^ (x >>> 16)) >>> 0;
}

/** A seeded 32-bit hash of a signed integer of up to 53 bits. */
export function hashNumber(seed: number, value: number): number {
  return mix32(mix32(mix32(seed + 0x9e3779b9) ^ Math.floor(value / 2 ** 32)) ^ value);
}

/** A seeded, non-cryptographic 32-bit hash of a string. */
export function hashText(seed: number, text: string): number {
  let state = mix32(seed + 0x9e3779b9);
  for (let i = 0; i < text.length; i++) state = mix32(state ^ text.charCodeAt(i)) + 1;
  return state >>> 0;
}

/** The value at `position` of a seeded uniform sequence, in the open interval (0, 1). */
export function getUniformAt(seed: number, position: number): number {
  return (hashNumber(seed, position) + 0.5) / 2 ** 32;
}

/** A deterministic generator of uniform values in (0, 1). */
export function createSeededRandom(seed: number): () => number {
  let position = 0;
  return () => getUniformAt(seed, position++);
}

export function sampleNormal(random: () => number): number {
  return Math.sqrt(-2 * Math.log(random())) * Math.cos(2 * Math.PI * random());
}

/** A gamma variate of scale 1, by the method of Marsaglia and Tsang. */
export function sampleGamma(random: () => number, shape: number): number {
  if (shape === 1) return -Math.log(random());
  if (shape < 1) return sampleGamma(random, shape + 1) * random() ** (1 / shape);
  const d = shape - 1 / 3;
  for (;;) {
    const x = sampleNormal(random);
    const v = (1 + x / Math.sqrt(9 * d)) ** 3;
    if (v > 0 && Math.log(random()) < x * x / 2 + d - d * v + d * Math.log(v)) return d * v;
  }
}

/** `byteCount` cryptographically random bytes, in hex. */
export function generateRandomHex(byteCount: number): string {
  return crypto.getRandomValues(new Uint8Array(byteCount)).toHex();
}
