import type { Hash } from "node:crypto";
import { computeChecksum, createSha256 } from "../util/hash.ts";

const CHECKPOINT_INTERVAL_BYTES = 16 * 1024;

export interface BodyHashes {
  /** In lower-case hex. */
  sha256: string;
  checksum: number;
}

/** Hashes a sequence of bodies, and resumes from a saved state where a body repeats the last one. */
export class BodyHasher {
  /** Element n is the state after the first n + 1 intervals of the last body. */
  readonly #checkpoints: { hash: Hash; checksum: number }[] = [];

  /** The first `unchangedByteCount` bytes of `bytes` equal those of the previous call. */
  hashBody(bytes: Uint8Array, unchangedByteCount = 0): BodyHashes {
    const checkpoints = this.#checkpoints;
    const reusableCount = Math.floor(unchangedByteCount / CHECKPOINT_INTERVAL_BYTES);
    if (checkpoints.length > reusableCount) checkpoints.length = reusableCount;
    const hash = checkpoints.at(-1)?.hash.copy() ?? createSha256();
    let checksum = checkpoints.at(-1)?.checksum ?? 0;
    let offset = checkpoints.length * CHECKPOINT_INTERVAL_BYTES;
    while (offset + CHECKPOINT_INTERVAL_BYTES <= bytes.length) {
      const interval = bytes.subarray(offset, offset += CHECKPOINT_INTERVAL_BYTES);
      checksum = computeChecksum(interval, checksum);
      checkpoints.push({ hash: hash.update(interval).copy(), checksum });
    }
    const rest = offset > 0 ? bytes.subarray(offset) : bytes;
    return { sha256: hash.update(rest).digest("hex"), checksum: computeChecksum(rest, checksum) };
  }
}
