import type { Report, SignedReport } from "../../../schema/report.ts";
import { verifyEnvelope } from "../../../signing/envelope.ts";
import { computeFingerprint } from "../../../signing/fingerprint.ts";
import { formatError } from "../ui/advice.ts";
import { createElement as h } from "../ui/dom.ts";
import * as ui from "../ui/components.ts";

const SIGNATURE_SCOPE = {
  "What a valid signature proves": [
    "The holder of this key signed this report.",
    "The report has not changed since it was signed.",
  ],
  "What it does not prove": [
    "Which model, weights, build or hardware the server used. The operator declared those.",
    "Who holds the key. Anyone can sign: obtain the fingerprint through a separate channel.",
  ],
};

/** The report in a signed payload. `keyFingerprint` is absent if the signature was not verified. */
export interface DecodedReport {
  report: Report;
  keyFingerprint?: string;
}

/**
 * Web Crypto is unavailable over plain HTTP, which is common for an internal service, and older
 * browsers lack Ed25519. The report is then displayed as unchecked, not as invalid.
 */
async function canVerifySignatures(): Promise<boolean> {
  const keyGeneration = crypto.subtle?.generateKey("Ed25519", false, ["sign"]);
  return "fromBase64" in Uint8Array && Boolean(await keyGeneration?.catch(() => null));
}

/** Throws if the signature is invalid or the `report` field differs from the signed payload. */
export async function decodeSignedReport(signed: unknown): Promise<DecodedReport> {
  if (!await canVerifySignatures()) {
    const base64 = (signed as SignedReport).envelope.payload;
    const bytes = atob(base64.replaceAll("-", "+").replaceAll("_", "/"));
    const payload = Uint8Array.from(bytes, (byte) => byte.charCodeAt(0));
    return { report: JSON.parse(new TextDecoder().decode(payload)).predicate };
  }
  const { report, publicKey } = await verifyEnvelope(signed);
  return { report, keyFingerprint: await computeFingerprint(publicKey) };
}

export function renderSignatureBadge({ keyFingerprint }: DecodedReport): HTMLElement {
  return keyFingerprint
    ? ui.renderBadge(`Signature matches key ${keyFingerprint.slice(0, 8)}`, "info")
    : ui.renderBadge("Signature not checked", "warning");
}

export function renderNotVerifiedNotice(error: unknown): HTMLElement {
  const note = h("p", "The metrics are hidden, as they may differ from the signed values.");
  return ui.renderNotice("error", "Not verified.", ` ${formatError(error)}`, note);
}

export function renderSignatureSection({ keyFingerprint }: DecodedReport): HTMLElement {
  const description = keyFingerprint
    ? "This browser checked the Ed25519 signature. Every metric above comes from the signed payload."
    : "Not checked. Verification requires a current browser, and a saved file, localhost or HTTPS.";
  const fingerprint = keyFingerprint &&
    ui.renderProperties({ "Key fingerprint": h("code", keyFingerprint) });
  const columns = Object.entries(SIGNATURE_SCOPE)
    .map(([title, items]) => h("div", h("h3", title), ui.renderList(items)));
  const footnote = [
    "An edited page can contain an edited verifier. For an independent check, run ",
    h("code", "runbind verify report.html --key PUBLIC_KEY"),
    ", or drop the file on your own runbind page, which renders it with its own code.",
  ];
  const card = h("div.card", fingerprint, h("div.columns", columns), h("p.footnote", footnote));
  return ui.renderSection("Signature", description, card);
}
