"""Stands between the operator and the lab's hub on loopback, to play a hub that is away or refuses."""

import contextlib
import json
import select
import socket
import socketserver
import ssl
import threading
from urllib.parse import urlsplit

AWAY = 0


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, hub):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.hub, self.tls = urlsplit(hub.url), ssl.create_default_context(cafile=hub.ca)
        self.fault, self.open = None, set()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @contextlib.contextmanager
    def failing(self, status):
        """Ends every connection, watches included, and answers new ones with `status`, or with nothing if `AWAY`."""
        self.fault = status
        for connection in list(self.open):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        try:
            yield
        finally:
            self.fault = None


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        self.server.open.add(self.request)
        with contextlib.suppress(OSError):
            fault = self.server.fault
            if fault is None:
                self._forward()
            elif fault != AWAY:
                self._refuse(fault)
        self.server.open.discard(self.request)

    def _forward(self):
        hub = self.server.hub
        plain = socket.create_connection((hub.hostname, hub.port))
        with self.server.tls.wrap_socket(plain, server_hostname=hub.hostname) as upstream:
            other = {self.request: upstream, upstream: self.request}
            upstream.settimeout(0.05)  # a TLS socket can be readable and still have no data
            while True:
                for source in select.select(list(other), [], [])[0]:
                    with contextlib.suppress(TimeoutError):
                        if not (data := source.recv(1 << 16)):
                            return
                        other[source].sendall(data)

    def _refuse(self, status):
        self.request.recv(1 << 16)
        body = json.dumps({"kind": "Status", "code": status, "message": f"the test's hub says {status}"})
        head = f"HTTP/1.1 {status} No\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
        self.request.sendall((head + body).encode())
        while self.request.recv(1 << 16):  # closing with a request unread would reset the connection
            pass
