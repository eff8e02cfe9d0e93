import { type BytePattern, createBytePattern, matchesBytePattern } from "./byte_pattern.ts";

const SPACE = 32, QUOTE = 34, ZERO = 48, NINE = 57, BACKSLASH = 92;

/** The kinds of slot: the output, a string or an integer that no decoder reads, and padding. */
const TEXT = 0, STRING = 1, INTEGER = 2, PADDING = 3;

/**
 * The starts of the slots other than the text, one group per kind. OpenAI numbers its events and
 * pads them with `obfuscation`; Anthropic pads with spaces before the last brace.
 */
const SLOT_START = /("obfuscation": ?")|("sequence_number": ?)(?=\d)|("\})(?= *\}\r?\n\r?\n$)/g;

/**
 * A token event as literal bytes with slots between them. An event that has the same literals, and
 * a non-empty string without escapes as its text, has the same structure and needs no parsing.
 */
export interface EventTemplate {
  /** One more than `slotKinds`. */
  literals: BytePattern[];
  slotKinds: number[];
  /** The offsets of the text in the last event that matched. */
  textStart: number;
  textEnd: number;
}

/** The end of the longest run from `index` on that is valid in a slot of `kind`. */
function findSlotEnd(kind: number, bytes: Uint8Array, index: number, end: number): number {
  if (kind === INTEGER) {
    while (index < end && bytes[index] >= ZERO && bytes[index] <= NINE) index++;
  } else if (kind === PADDING) {
    while (index < end && bytes[index] === SPACE) index++;
  } else {
    while (
      index < end && bytes[index] !== QUOTE && bytes[index] !== BACKSLASH && bytes[index] >= SPACE
    ) index++;
  }
  return index;
}

/** `bytes[start..end)` is one event, which decodes to `event` and has its output in `field`. */
export function createEventTemplate(
  bytes: Uint8Array,
  start: number,
  end: number,
  event: string,
  field: string,
): EventTemplate | undefined {
  const key = `"${field}":`;
  const keyIndex = event.indexOf(key);
  // String offsets equal byte offsets only in ASCII.
  if (event.length !== end - start || keyIndex < 0 || event.includes(key, keyIndex + 1)) return;
  const slots = [{ kind: TEXT, offset: event.indexOf('"', keyIndex + key.length) + 1 }];
  for (let match; (match = SLOT_START.exec(event));) {
    const kind = match[1] ? STRING : match[2] ? INTEGER : PADDING;
    // An event without padding is matched faster without the slot.
    if (kind === PADDING && event[SLOT_START.lastIndex] !== " ") continue;
    slots.push({ kind, offset: SLOT_START.lastIndex });
  }
  const template: EventTemplate = { literals: [], slotKinds: [], textStart: 0, textEnd: 0 };
  let literalStart = start;
  for (const { kind, offset } of slots.sort((a, b) => a.offset - b.offset)) {
    if (start + offset < literalStart) return;
    template.literals.push(createBytePattern(bytes, literalStart, start + offset));
    template.slotKinds.push(kind);
    literalStart = findSlotEnd(kind, bytes, start + offset, end);
    if (kind <= STRING && bytes[literalStart] !== QUOTE) return;
  }
  template.literals.push(createBytePattern(bytes, literalStart, end));
  return template;
}

/** The end offset of the event at `start` if it matches the template; else -1. */
export function matchEventTemplate(
  template: EventTemplate,
  bytes: Uint8Array,
  start: number,
  end: number,
): number {
  const { literals, slotKinds } = template;
  for (let index = 0;; index++) {
    if (!matchesBytePattern(bytes, start, end, literals[index])) return -1;
    const slotStart = start + literals[index][0];
    if (index === slotKinds.length) return slotStart;
    const kind = slotKinds[index];
    start = findSlotEnd(kind, bytes, slotStart, end);
    if (start === slotStart && (kind === TEXT || kind === INTEGER)) return -1;
    if (kind !== TEXT) continue;
    template.textStart = slotStart;
    template.textEnd = start;
  }
}
