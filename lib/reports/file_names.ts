const MAX_STEM_LENGTH = 80;

/** What identifies a run in a file name. A report file has neither `name` nor `id`. */
export interface RunIdentity {
  name?: string | null;
  id?: string;
  model: string;
  /** ISO 8601, in UTC. */
  started_at: string | null;
}

/** Keeps letters, digits and inner dots, so the result is safe on every file system. */
function toSlug(text: string): string {
  const words = text.normalize("NFC").match(/[\p{L}\p{M}\p{N}_]+(\.[\p{L}\p{M}\p{N}_]+)*/gu) ?? [];
  // File systems limit a name to 255 bytes.
  const { read } = new TextEncoder().encodeInto(words.join("-"), new Uint8Array(MAX_STEM_LENGTH));
  // Windows reserves device names such as "con", even before a dot.
  return words.join("-").slice(0, read).replace(/[-.]$/, "").replace(
    /^(con|prn|aux|nul|(com|lpt)\d)\./i,
    "$1-",
  );
}

/**
 * Names a download after its run, such as "nightly-20260301-140500-report.html" for the `suffix`
 * "report.html". The start time distinguishes runs that share a name or a model.
 */
export function formatDownloadName(run: RunIdentity, suffix: string): string {
  const time = run.started_at?.slice(0, 19).replace(/[^\dT]/g, "").replace("T", "-");
  const subject = toSlug(run.name ?? "") || toSlug(run.model.split("/").at(-1)!) || "runbind";
  return [subject, time ?? run.id, suffix].filter(Boolean).join("-");
}

/** The header value of RFC 6266, with an ASCII fallback for clients that ignore `filename*`. */
export function formatContentDisposition(run: RunIdentity, suffix: string): string {
  const name = formatDownloadName(run, suffix);
  const asciiName = name.replace(/[^\w.-]/gu, "_");
  const encoded = asciiName === name ? "" : `; filename*=UTF-8''${encodeURIComponent(name)}`;
  return `attachment; filename="${asciiName}"${encoded}`;
}
