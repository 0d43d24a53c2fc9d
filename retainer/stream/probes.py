"""A worker's HTTP port: /metrics, /live and /ready."""

import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from retainer.schemas.errors import RetainerError

STARTING = "start-up"
STALL_S = 120  # well above the longest time-out of a call to any server


@dataclass
class Health:
    """Alive means that the loop turns, if only to ask a server again: a restart would not help."""

    turned_at: float = field(default_factory=time.monotonic)
    waiting_for: str | None = STARTING

    def turn(self, waiting_for: str | None = None) -> None:
        self.turned_at, self.waiting_for = time.monotonic(), waiting_for

    @property
    def live(self) -> bool:
        return time.monotonic() - self.turned_at < STALL_S

    @property
    def ready(self) -> bool:
        return self.live and self.waiting_for is None


def start_probes(host: str, port: int, health: Health, registry: CollectorRegistry) -> str:
    """Serves on a thread of its own, so that a stuck worker still says so. Returns the URL."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            probes = {"/live": health.live, "/ready": health.ready}
            if self.path == "/metrics":
                self._reply(200, generate_latest(registry), CONTENT_TYPE_LATEST)
            elif self.path in probes:
                self._reply(*((200, b"ok\n") if probes[self.path] else (503, b"no\n")))
            else:
                self._reply(404, b"Try /metrics, /live or /ready\n")

        def _reply(self, status: int, body: bytes, kind: str = "text/plain") -> None:
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None: ...

    try:
        server = ThreadingHTTPServer((host, port), Handler)
    except OSError as error:
        raise RetainerError(f"Cannot serve metrics on {host}:{port}: {error.strerror}") from None
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://{host}:{server.server_port}"
