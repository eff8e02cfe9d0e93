import { Buffer } from "node:buffer";
import { isCredentialHeader } from "../schema/credentials.ts";
import { isSecretKey } from "./secrets.ts";
import type { HeaderMap } from "./transport.ts";

const MASK = "[redacted]";
const MAX_MESSAGE_CHARACTERS = 500;
/** A shorter value of another header, such as `1` or `gzip`, would match ordinary words. */
const MIN_SECRET_CHARACTERS = 6;
/** A shorter key, such as `test`, can be part of a model's name by chance. */
const MIN_NAME_SECRET_CHARACTERS = 10;
/** Any substring of a credential that is this long is removed. */
const CREDENTIAL_WINDOW = 8;
/** The window for names and for non-credential headers, where false matches are more likely. */
const LONG_WINDOW = 12;
/** Servers commonly hide only this many characters at the end of a key. */
const HIDDEN_SUFFIX_LENGTH = 4;

/** Masks request header values that an engine has echoed in a text. */
export interface Redactor {
  redactText(text: string): string;
  /** Also truncates the text to `MAX_MESSAGE_CHARACTERS`. */
  redactMessage(text: string): string;
  /** Masks only long credentials, because a model name is sent back to the engine. */
  redactName(text: string): string;
}

const HTML_ENTITIES: Record<string, string> = {
  "&": "&amp;",
  "<": "&lt;",
  ">": "&gt;",
  '"': "&quot;",
  "'": "&#x27;",
};

/** A header's value without its scheme and, for Basic credentials, the decoded parts. */
function listValues(headerValue: string): string[] {
  const [, scheme, value] = /^(?:(bearer|basic|token) +)?(.*)$/is.exec(headerValue)!;
  if (scheme?.toLowerCase() !== "basic") return [value];
  const decoded = Buffer.from(value, "base64").toString();
  const [, user = "", password = ""] = /^(.*?):(.*)$/s.exec(decoded) ?? [];
  // Some APIs take the key as the user name, with an empty password.
  return [value, decoded, password, user.length >= MIN_SECRET_CHARACTERS || !password ? user : ""];
}

/** The values of a cookie header, except those short enough to match ordinary words. */
function listCookieValues(headerValue: string): string[] {
  return [...headerValue.matchAll(/=\s*"?([^\s";]+)/g)].map(([, value]) => value)
    .filter(({ length }) => length >= MIN_SECRET_CHARACTERS);
}

/** The forms in which a server may echo a value. */
function listEncodings(value: string): string[] {
  const bytes = Buffer.from(value);
  const json = JSON.stringify(value).slice(1, -1);
  // Inside a longer text, base64 has three alignments; its end characters depend on context.
  const base64 = [0, 1, 2].flatMap((offset) =>
    (["base64", "base64url"] as const).map((encoding) =>
      Buffer.concat([Buffer.alloc(offset), bytes]).toString(encoding)
        .slice(Math.ceil(offset * 4 / 3), Math.floor((offset + bytes.length) * 4 / 3))
    )
  );
  const hex = bytes.toString("hex");
  return [
    value,
    json,
    json.replaceAll("/", "\\/"),
    encodeURIComponent(value),
    value.replace(/[&<>"']/g, (character) => HTML_ENTITIES[character]),
    ...[...base64, hex, hex.replace(/../g, "%$&")].filter(({ length }) =>
      length >= CREDENTIAL_WINDOW
    ),
  ];
}

/** A case-insensitive rolling hash: the last eight characters determine its 16 bits. */
function updateHash(hash: number, text: string, index: number): number {
  return ((hash << 2) ^ (text.charCodeAt(index) | 32)) & 0xffff;
}

/** Masks each substring of `windowLength` characters of any pattern, and shorter patterns whole. */
function createMasker(patterns: string[], windowLength: number): (text: string) => string {
  const shortPatterns = [...new Set(patterns)]
    .filter(({ length }) => length > 0 && length < windowLength)
    .sort((a, b) => b.length - a.length);
  const windows = new Set<string>();
  // Avoids a substring and a set lookup at almost every offset of a text.
  const hashFilter = new Uint8Array(patterns.length > 0 ? 0x10000 : 0);
  for (const pattern of patterns) {
    for (let end = 1, hash = 0; end <= pattern.length; end++) {
      hash = updateHash(hash, pattern, end - 1);
      if (end < windowLength) continue;
      hashFilter[hash] = 1;
      windows.add(pattern.slice(end - windowLength, end).toLowerCase());
    }
  }
  const shortPattern = new RegExp(shortPatterns.map(RegExp.escape).join("|") || "(?!)", "g");
  return (text) => {
    let masked = "";
    let maskedUntil = 0;
    for (let end = 1, hash = 0; windows.size > 0 && end <= text.length; end++) {
      hash = updateHash(hash, text, end - 1);
      const start = end - windowLength;
      if (!hashFilter[hash] || !windows.has(text.slice(start, end).toLowerCase())) continue;
      if (start > maskedUntil || masked === "") masked += text.slice(maskedUntil, start) + MASK;
      maskedUntil = end;
    }
    return (masked + text.slice(maskedUntil)).replace(shortPattern, MASK);
  };
}

function createRedactor(headers: HeaderMap): Redactor {
  const credentials: string[] = [];
  const otherValues: string[] = [];
  for (const [name, value] of Object.entries(headers)) {
    const isCredential = isSecretKey(name) || isCredentialHeader(name, value);
    (isCredential ? credentials : otherValues).push(...listValues(value.toWellFormed()));
    if (name.includes("cookie")) credentials.push(...listCookieValues(value.toWellFormed()));
  }
  const listPatterns = (values: string[], minLength: number): string[] =>
    values.filter(({ length }) => length >= minLength).flatMap(listEncodings);
  const prefixes = credentials.map((value) => value.slice(0, -HIDDEN_SUFFIX_LENGTH))
    .filter(({ length }) => length >= HIDDEN_SUFFIX_LENGTH);
  const credentialPatterns = [...listPatterns(credentials, 1), ...prefixes];
  const maskCredentials = createMasker(credentialPatterns, CREDENTIAL_WINDOW);
  const maskOthers = createMasker(listPatterns(otherValues, MIN_SECRET_CHARACTERS), LONG_WINDOW);
  const maskName = createMasker(listPatterns(credentials, MIN_NAME_SECRET_CHARACTERS), LONG_WINDOW);
  const truncateText = (text: string) => text.slice(0, MAX_MESSAGE_CHARACTERS).toWellFormed();
  const redactText = (text: string): string => maskOthers(maskCredentials(text));
  return {
    redactText,
    redactMessage: (text) => truncateText(redactText(text)),
    redactName: (text) => truncateText(maskName(text)),
  };
}

const redactors = new WeakMap<HeaderMap, Redactor>();

export function getRedactor(headers: HeaderMap): Redactor {
  return redactors.getOrInsertComputed(headers, createRedactor);
}
