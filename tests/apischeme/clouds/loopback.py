"""What the stand-in clouds share: a loopback HTTP server, a log of calls, and faults on demand."""

import math
import os
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

NOWHERE = "http://127.0.0.1:1"

# Keeps the SDKs away from metadata servers, real clouds and the credentials of whoever runs the tests.
# google-auth reads some of these at import, so they are only sure to hold for a new process.
OFFLINE = {
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ENDPOINT_URL": NOWHERE,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "BOTO_CONFIG": os.devnull,
    "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE": NOWHERE,
    "CLOUDSDK_API_ENDPOINT_OVERRIDES_DNS": NOWHERE,
    "CLOUDSDK_CONFIG": os.devnull,
    "GCE_METADATA_HOST": "127.0.0.1:1",
    "GCE_METADATA_IP": "127.0.0.1:1",
    "NO_GCE_CHECK": "true",
    "no_proxy": "127.0.0.1",
}


@dataclass
class Call:
    path: str
    query: dict[str, str]
    headers: Message
    body: bytes
    method: str
    operation: str = ""
    status: int = 0


class Rejection(Exception):
    """An error reply in the cloud's own format."""

    def __init__(self, status, code, message=""):
        self.status, self.code, self.message = status, code, message


@dataclass
class _Fault:
    operation: str | None
    left: float
    act: Callable


class Stub:
    """Use as a context manager. State is plain attributes; hold `lock` to change it while a client is running.

    In the fault methods `operation` is one of the subclass's operation names, or None for all of them, and
    `times=None` lasts until `heal`.
    """

    content_type = ""

    def __init__(self, keys=None):
        """With `keys`, a folder that `write_keys` has filled, it speaks TLS."""
        self.lock = threading.RLock()
        self.calls: list[Call] = []
        self._faults: list[_Fault] = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.stub = self
        self.url = f"{'https' if keys else 'http'}://127.0.0.1:{self._server.server_port}"
        if keys:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(keys / "server.crt", keys / "server.key")
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def fail(self, operation, status, code, *, times=None, message=""):
        """Answer with an error."""

        def reject():
            raise Rejection(status, code, message or f"failure number {len(self.calls)}")

        self._add(operation, times, reject)

    def answer(self, operation, status, body, *, times=None):
        """Answer with this very text, as a proxy might."""
        self._add(operation, times, lambda: (status, body))

    def hang_up(self, operation=None, *, times=None):
        """Close the connection without an answer."""
        self.answer(operation, 0, "", times=times)

    def before(self, operation, action, *, times=1):
        """Run `action` when a call arrives, then serve the call: to make a race, or to hold the call back."""

        def act():
            action()

        self._add(operation, times, act)

    def delay(self, operation, meanwhile=lambda: None):
        """Hang up on the next call, once `meanwhile` has returned. Returns a function that serves it after all."""
        number = len(self.called(operation))
        self._add(operation, 1, lambda: (meanwhile(), (0, ""))[1])

        def land():
            with self.lock:
                self._serve(self.called(operation)[number])

        return land

    def heal(self):
        with self.lock:
            self._faults.clear()

    def called(self, operation):
        return [call for call in list(self.calls) if call.operation == operation]

    def _add(self, operation, times, act):
        with self.lock:
            self._faults.append(_Fault(operation, math.inf if times is None else times, act))

    def _respond(self, call):
        call.operation = self._operation(call)
        with self.lock:
            self.calls.append(call)
            fault = next((f for f in self._faults if f.left and f.operation in (None, call.operation)), None)
            if fault:
                fault.left -= 1
        try:
            if fault and (reply := fault.act()):
                return reply
            with self.lock:
                return 200, self._serve(call)
        except Rejection as rejection:
            return rejection.status, self._render(rejection)

    def _operation(self, call) -> str:
        raise NotImplementedError

    def _serve(self, call) -> str:
        raise NotImplementedError

    def _render(self, rejection) -> str:
        raise NotImplementedError


class _Handler(BaseHTTPRequestHandler):
    def handle(self):
        with suppress(ConnectionError):  # The client has given up on a call that was held back.
            super().handle()

    def do_GET(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        call = Call(url.path, dict(parse_qsl(url.query)), self.headers, body, self.command)
        call.status, text = self.server.stub._respond(call)
        if call.status:
            self.send_response(call.status)
            self.send_header("Content-Type", self.server.stub.content_type)
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass
