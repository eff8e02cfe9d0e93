import { Buffer } from "node:buffer";
import type { Bytes } from "../util/hash.ts";
import type { EncodedRequest } from "./transport.ts";

const SLAB_BYTES = 1024 * 1024;

class Slab {
  readonly bytes: Bytes;
  offset = 0;
  /** The number of unreleased allocations, plus one while this is the allocator's current slab. */
  referenceCount = 0;

  constructor(size: number, readonly freeList?: Slab[]) {
    this.bytes = Buffer.allocUnsafeSlow(size);
  }

  readonly release = (): void => {
    if (--this.referenceCount === 0) this.freeList?.push(this);
  };
}

/**
 * Reusable memory for encoded requests. A new buffer for each long prompt triggers full garbage
 * collections, which stall the thread for tens of milliseconds.
 */
export class SlabAllocator {
  readonly #freeList: Slab[] = [];
  #currentSlab: Slab | undefined;

  /** If an allocation is never released, its slab is garbage collected instead of reused. */
  allocate(size: number): EncodedRequest {
    const slab = size > SLAB_BYTES ? new Slab(size) : this.#findSlab(size);
    slab.referenceCount++;
    return { bytes: slab.bytes.subarray(slab.offset, slab.offset += size), release: slab.release };
  }

  #findSlab(size: number): Slab {
    const current = this.#currentSlab;
    if (current && current.offset + size <= SLAB_BYTES) return current;
    current?.release();
    const slab = this.#freeList.pop() ?? new Slab(SLAB_BYTES, this.#freeList);
    slab.offset = 0;
    slab.referenceCount = 1;
    return this.#currentSlab = slab;
  }
}
