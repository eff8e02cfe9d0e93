// Kept apart from the manifest's schema, so that a thread that sends load does not load Valibot.

export const DEFAULT_IMAGE_SIZE = "512x512";

interface Bounds {
  min: number;
  max: number;
}

export function getBounds(range: number | Bounds): Bounds {
  return typeof range === "number" ? { min: range, max: range } : range;
}
