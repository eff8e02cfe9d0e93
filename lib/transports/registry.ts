import type { TRANSPORT_NAMES } from "../schema/manifest.ts";
import { createEpollTransport } from "./epoll/epoll_transport.ts";
import { createFetchTransport } from "./fetch_transport.ts";
import { createSocketTransport } from "./socket_transport.ts";
import type { TransportFactory } from "./transport.ts";

/** Every transport, by its name in `client.transport`. The contract tests run over all of them. */
export const TRANSPORTS = {
  fetch: createFetchTransport,
  socket: createSocketTransport,
  epoll: createEpollTransport,
} satisfies Record<typeof TRANSPORT_NAMES[number], TransportFactory>;
