"""A TCP proxy on loopback that can delay, throttle, freeze and cut what passes."""

import asyncio
import threading
import time
from contextlib import suppress


class Proxy:
    """Listens on `port`, for the loopback port `target`. `delay` is one way, in seconds."""

    def __init__(self, target, delay=0.0, bits_per_second=float("inf")):
        self.target, self.delay, self.bits_per_second = target, delay, bits_per_second
        self.bytes = 0
        self._is_cut = False
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._connections = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._server = self._do(asyncio.start_server(self._serve, "127.0.0.1", 0))
        self.port = self._server.sockets[0].getsockname()[1]

    def cut(self):
        """Break every connection, and each new one."""
        self._is_cut = True
        self._do(self._drop())

    def freeze(self):
        """Keep connections open, and pass nothing."""
        self._loop.call_soon_threadsafe(self._flowing.clear)

    def mend(self):
        self._is_cut = False
        self._loop.call_soon_threadsafe(self._flowing.set)

    def close(self):
        self._loop.call_soon_threadsafe(self._server.close)
        self.cut()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _do(self, job):
        return asyncio.run_coroutine_threadsafe(job, self._loop).result()

    async def _drop(self):
        connections = list(self._connections)
        for connection in connections:
            connection.cancel()
        await asyncio.gather(*connections, return_exceptions=True)

    async def _serve(self, from_caller, to_caller):
        writers, task = [to_caller], asyncio.current_task()
        self._connections.add(task)
        with suppress(OSError, ExceptionGroup, asyncio.CancelledError):
            if not self._is_cut:
                from_target, to_target = await asyncio.open_connection("127.0.0.1", self.target)
                writers.append(to_target)
                async with asyncio.TaskGroup() as tasks:
                    for reader, writer in ((from_caller, to_target), (from_target, to_caller)):
                        under_way = asyncio.Queue(256)
                        tasks.create_task(self._take(reader, under_way))
                        tasks.create_task(self._deliver(under_way, writer))
        self._connections.discard(task)
        for writer in writers:
            writer.close()

    async def _take(self, reader, under_way):
        wire_free, data = 0.0, None
        while data != b"":
            data = await reader.read(1 << 16)
            wire_free = max(wire_free, time.monotonic()) + 8 * len(data) / self.bits_per_second
            await under_way.put((wire_free + self.delay, data))

    async def _deliver(self, under_way, writer):
        while True:
            due, data = await under_way.get()
            await asyncio.sleep(due - time.monotonic())
            await self._flowing.wait()
            if not data:
                return writer.write_eof()
            self.bytes += len(data)
            writer.write(data)
            await writer.drain()
