"""A loopback proxy in front of the lab's leader. It stands in for a leader, or its load balancer, that is unwell."""

import contextlib
import http.client
import json
import ssl
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

HANG_UP = 0


class Gate(ThreadingHTTPServer):
    """While `refusal` is an HTTP status or HANG_UP, new requests get that. Watches that are open keep flowing."""

    request_queue_size = 128

    def __init__(self, leader):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.leader = urlsplit(leader.url).netloc
        self.tls = ssl.create_default_context(cafile=leader.ca)
        self.refusal = None
        self.refused = Counter()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with contextlib.suppress(OSError, http.client.HTTPException):
            if (refusal := self.server.refusal) is None:
                return self._forward(body)
            self.server.refused[refusal] += 1
            if refusal != HANG_UP:
                self._begin(refusal)
                self.wfile.write(json.dumps({"kind": "Status", "code": refusal, "message": f"gate {refusal}"}).encode())
        return None

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = relay

    def _forward(self, body):
        with contextlib.closing(http.client.HTTPSConnection(self.server.leader, context=self.server.tls)) as leader:
            leader.request(self.command, self.path, body or None, dict(self.headers))
            reply = leader.getresponse()
            self._begin(reply.status)
            while chunk := reply.read1():
                self.wfile.write(chunk)

    def _begin(self, status):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()

    def log_message(self, *_):
        pass
