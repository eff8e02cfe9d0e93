/**
 * Creates a Content-Security-Policy that allows only the sources in `directives`. It requires
 * Trusted Types, so the browser rejects any assignment of a string as markup.
 */
export function createContentSecurityPolicy(directives: Record<string, string>): string {
  return Object.entries({
    "default-src": "'none'",
    "base-uri": "'none'",
    "form-action": "'none'",
    // The favicon is a data URL, which prevents a request for /favicon.ico.
    "img-src": "data:",
    "require-trusted-types-for": "'script'",
    ...directives,
  }).map((directive) => directive.join(" ")).join("; ");
}
