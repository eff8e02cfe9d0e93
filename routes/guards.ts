import type { MiddlewareHandler } from "hono";
import { timingSafeEqual } from "hono/utils/buffer";
import { RunbindError } from "../lib/util/error.ts";
import { isLoopback } from "../lib/util/loopback.ts";

/**
 * A service on loopback requires no token by default. The `Host` check prevents DNS rebinding, and
 * the `Origin` check prevents cross-site request forgery.
 */
export const requireLocalOrigin: MiddlewareHandler = (c, next) => {
  const url = URL.parse(`http://${c.req.header("Host") ?? new URL(c.req.url).host}`);
  if (!url || !isLoopback(url.hostname)) {
    const message = "this service listens on loopback, so the Host header must be a loopback name";
    throw new RunbindError("forbidden", "foreign_host", message)
      .withAdvice({ action: "set", field: "host", purpose: "on the server to allow other names" });
  }
  if ((c.req.header("Origin") ?? url.origin) !== url.origin) {
    const message =
      "the Origin header must match the Host header: cross-origin requests are rejected";
    throw new RunbindError("forbidden", "foreign_origin", message);
  }
  return next();
};

export function requireToken(token: string | null): MiddlewareHandler {
  return async (c, next) => {
    const bearerToken = /^Bearer +(\S+)$/i.exec(c.req.header("Authorization") ?? "")?.[1] ?? "";
    if (token === null || await timingSafeEqual(bearerToken, token)) return next();
    const message = bearerToken
      ? "the bearer token is incorrect"
      : "this service requires the header `Authorization: Bearer TOKEN`";
    throw new RunbindError("unauthorized", "unauthorized", message);
  };
}
