/** Each value is also the CSS class that sets `--severity-color`. */
export type Severity = "success" | "warning" | "error" | "info";
