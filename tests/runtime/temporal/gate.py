"""A loopback gateway for the lab's Temporal that checks API keys and permissions, as a hosted one does."""

import asyncio
import threading

import grpc

from perdure.lab.network import HOST

_DIRECT = [("grpc.enable_http_proxy", 0)]


class Gate(grpc.GenericRpcHandler):
    """It takes the API keys in `keys`, or any if that is None, and refuses the methods that hold a word of `barred`."""

    def __init__(self, temporal_address, *, keys=None, barred=(), code=grpc.StatusCode.PERMISSION_DENIED):
        self.keys, self.barred, self.code, self.words = keys, barred, code, "Request unauthorized."
        self.calls = []
        self._behind = temporal_address

    def __enter__(self):
        listening = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(listening)), daemon=True)
        self._thread.start()
        assert listening.wait(30)
        return self

    def __exit__(self, *_):
        self._stop()
        self._thread.join(30)

    async def _serve(self, listening):
        stopped, loop, server = asyncio.Event(), asyncio.get_running_loop(), grpc.aio.server(handlers=[self])
        self.address = f"{HOST}:{server.add_insecure_port(f'{HOST}:0')}"
        self._stop = lambda: loop.call_soon_threadsafe(stopped.set)
        async with grpc.aio.insecure_channel(self._behind, _DIRECT) as self._channel:
            await server.start()
            listening.set()
            await stopped.wait()
            await server.stop(None)

    def service(self, details):
        async def relay(request, context):
            key = dict(details.invocation_metadata).get("authorization", "").removeprefix("Bearer ")
            self.calls.append(details.method.rpartition("/")[2])
            if (self.keys is not None and key not in self.keys) or any(word in details.method for word in self.barred):
                await context.abort(self.code, self.words)
            try:
                return await self._channel.unary_unary(details.method)(request, timeout=context.time_remaining())
            except grpc.aio.AioRpcError as error:
                await context.abort(error.code(), error.details(), tuple(error.trailing_metadata()))

        return grpc.unary_unary_rpc_method_handler(relay)
