"""Run both owners' halves of a protocol in two threads, over queues."""

import queue
from concurrent.futures import ThreadPoolExecutor

from dpparty.crypto.channel import Channel
from dpparty.errors import ProtocolError


class QueueTransport:
    def __init__(self, outbox, inbox):
        self.outbox, self.inbox = outbox, inbox
        self.received = []

    def send(self, frame):
        self.outbox.put(frame)

    def receive(self):
        frame = self.inbox.get(timeout=120)
        if frame is None:
            raise ProtocolError("The other owner stopped.")
        self.received.append(frame)
        return frame


def transports():
    one, other = queue.SimpleQueue(), queue.SimpleQueue()
    return QueueTransport(one, other), QueueTransport(other, one)


def run_both(half, ends=None):
    """Call `half(channel, leads)` for the leader and the follower; return both results."""

    def run(transport, leads):
        channel = Channel(transport)
        try:
            result = half(channel, leads)
            channel.flush()
        except BaseException:
            transport.send(None)
            raise
        return result

    with ThreadPoolExecutor(2) as pool:
        futures = [
            pool.submit(run, *end) for end in zip(ends or transports(), (True, False), strict=True)
        ]
    errors = [future.exception() for future in futures if future.exception()]
    if errors:
        raise min(errors, key=lambda error: isinstance(error, ProtocolError))
    return [future.result() for future in futures]
