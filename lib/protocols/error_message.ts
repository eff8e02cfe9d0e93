/** The message of an error body in any of the common JSON forms; otherwise `text` itself. */
export function extractErrorMessage(text: string): string {
  try {
    const body = JSON.parse(text);
    const message = body.error?.message ?? body.error ?? body.x_groq?.error ?? body.message ??
      body.detail ?? body;
    return typeof message === "string" ? message : JSON.stringify(message);
  } catch {
    return text.trim();
  }
}
