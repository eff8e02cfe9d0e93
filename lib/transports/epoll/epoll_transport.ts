import type { Clock } from "../../util/clock.ts";
import { SocketTransport } from "../socket_transport.ts";
import type { HeaderMap, Transport } from "../transport.ts";
import { EpollConnection } from "./epoll_connection.ts";
import { loadLibc } from "./libc.ts";
import { poller } from "./poller.ts";

class EpollTransport extends SocketTransport {
  override readonly timestampSource = "kernel";
  override readonly maxBurstMs = 0.3;
  override readonly eventLoopWaitCount = 0;
  protected override readonly ConnectionType = EpollConnection;

  override createClock(): Clock {
    return poller.createClock();
  }
}

export function createEpollTransport(url: string, headers: HeaderMap): Transport {
  loadLibc();
  return new EpollTransport(new URL(url), headers);
}
