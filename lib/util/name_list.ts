const MAX_NAMES = 32;

/** Distinct names from untrusted input, bounded in count and length, with no control characters. */
export class NameList {
  readonly #names = new Set<string>();

  constructor(readonly maxLength = 64) {}

  readonly add = (name: string): void => {
    if (this.#names.size > MAX_NAMES) return;
    this.#names.add(name.length > this.maxLength ? `${name.slice(0, this.maxLength)}…` : name);
  };

  /** In order of first occurrence. A final `…` replaces the names beyond `MAX_NAMES`. */
  toArray(): string[] {
    return [...this.#names].map((name, index) =>
      index < MAX_NAMES ? name.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, "\ufffd") || '""' : "…"
    );
  }
}
