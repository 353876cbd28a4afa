"""OTLP receivers on loopback, which keep what they are sent."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2


def attributes(holder):
    return {each.key: each.value.string_value for each in holder.attributes}


class Received:
    def __init__(self):
        self.url, self.spans, self.metrics, self.resources, self.headers = "", [], {}, [], []

    def take(self, request, headers):
        self.headers.append({name.lower(): value for name, value in headers})
        for batch in getattr(request, "resource_spans", ()):
            self.resources.append(attributes(batch.resource))
            self.spans += [span for scope in batch.scope_spans for span in scope.spans]
        for batch in getattr(request, "resource_metrics", ()):
            self.resources.append(attributes(batch.resource))
            self.metrics = {metric.name: metric for scope in batch.scope_metrics for metric in scope.metrics}


@contextmanager
def over_http():
    received = Received()
    messages = {
        "/v1/traces": trace_service_pb2.ExportTraceServiceRequest,
        "/v1/metrics": metrics_service_pb2.ExportMetricsServiceRequest,
    }

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            received.take(messages[self.path].FromString(body), self.headers.items())
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        received.url = f"http://127.0.0.1:{server.server_port}"
        try:
            yield received
        finally:
            server.shutdown()


@contextmanager
def over_grpc():
    import grpc
    from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2_grpc import add_MetricsServiceServicer_to_server
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2_grpc import add_TraceServiceServicer_to_server

    received, server = Received(), grpc.server(ThreadPoolExecutor(2))

    class Service:
        def __init__(self, response):
            self.response = response

        def Export(self, request, context):
            received.take(request, context.invocation_metadata())
            return self.response

    add_TraceServiceServicer_to_server(Service(trace_service_pb2.ExportTraceServiceResponse()), server)
    add_MetricsServiceServicer_to_server(Service(metrics_service_pb2.ExportMetricsServiceResponse()), server)
    received.url = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        yield received
    finally:
        server.stop(0).wait()
