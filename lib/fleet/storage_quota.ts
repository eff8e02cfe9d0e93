import { JetStreamApiError } from "@nats-io/jetstream";

/** The server's codes for "this account requires max_bytes", and for a max_bytes that is too large. */
const MAX_BYTES_REQUIRED = 10113;
const QUOTA_EXCEEDED = [10002, 10047, 10122];
const MIN_SPARE_BYTES = 1024 * 1024;

/**
 * Creates a stream or a bucket without a size limit. If the account requires one, reserves
 * `requiredBytes` plus `spareBytes`, and halves `spareBytes` until that fits the account's quota.
 */
export async function createWithinQuota(
  create: (limit: { max_bytes?: number }) => Promise<unknown>,
  spareBytes: number,
  requiredBytes = 0,
): Promise<void> {
  for (let limit = {};; limit = { max_bytes: requiredBytes + spareBytes }, spareBytes /= 2) {
    try {
      return void await create(limit);
    } catch (error) {
      const code = error instanceof JetStreamApiError ? error.code : 0;
      const isTooLarge = "max_bytes" in limit && QUOTA_EXCEEDED.includes(code);
      if (code !== MAX_BYTES_REQUIRED && !isTooLarge) throw error;
      if (spareBytes >= MIN_SPARE_BYTES) continue;
      const byteCount = requiredBytes + MIN_SPARE_BYTES;
      throw new Error(`the account's JetStream quota has no room for max_bytes ${byteCount}`);
    }
  }
}
