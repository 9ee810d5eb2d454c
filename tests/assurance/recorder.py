"""Faults for `tests.launcher` that write down all that a node or a coordinator receives."""

import json
import threading
from functools import partial

import grpc

from dpparty.errors import ProtocolError
from dpparty.service import calls, run, transport
from dpparty.service.node import Link
from tests.launcher import wrap


class Recording:
    """What one party's processes received, in order. Its `fault` makes a process write here."""

    def __init__(self, path):
        self._path, self._taken = path, 0
        self.fault = partial(_record, path)
        path.touch()

    def take(self):
        """Pairs of a kind and bytes, since the last call.

        The kinds are `frame`, `selection` (a frame too), `error`, and the names of messages.
        """
        lines = self._path.read_text().split("\n")[self._taken : -1]
        self._taken += len(lines)
        return [(kind, bytes.fromhex(data)) for kind, data in map(json.loads, lines)]


def _record(path):
    lock, thread = threading.Lock(), threading.local()

    def note(kind, data):
        with lock, path.open("a") as file:
            print(json.dumps([kind, data.hex()]), file=file)
        return data

    def note_error(error):
        if isinstance(error, grpc.Call):
            note("error", f"{error.details()} {error.trailing_metadata()}".encode())

    def frame(original, stream):
        try:
            return note(getattr(thread, "kind", "frame"), original(stream))
        except ProtocolError as error:
            note_error(error.__cause__)
            raise

    def draw(original, *arguments):
        thread.kind = "selection"
        try:
            original(*arguments)
        finally:
            thread.kind = "frame"

    def message(original, link, kind, *limit, **named):
        received = original(link, kind, *limit, **named)
        note(kind.__name__, received.SerializeToString())
        return received

    def reply(read, data):
        parsed = read(data)
        note(type(parsed).__name__, data)
        return parsed

    def method(original, *arguments, response_deserializer, **options):
        read = partial(reply, response_deserializer)
        return original(*arguments, response_deserializer=read, **options)

    def connect(original, *arguments):
        connection = original(*arguments)
        for name in ("unary_unary", "unary_stream"):
            wrap(connection, name, method)
        return connection

    wrap(transport._Stream, "receive", frame)
    wrap(run, "_draw", draw)
    wrap(Link, "receive", message)
    wrap(calls, "connect", connect)
    wrap(calls, "_explain", lambda original, *given: (note_error(given[-1]), original(*given))[1])


def record_cluster(cluster):
    """A `Recording` for each party, of the nodes and coordinator's commands that start from now."""
    recordings = {}
    for role in ("leader", "follower", "coordinator"):
        recording, party = Recording(cluster.folder / f"{role}.received"), getattr(cluster, role)
        recordings[role] = recording
        if role == "coordinator":
            party.start = partial(party.start, faults=[recording.fault])
        else:
            party.faults.append(recording.fault)
    return recordings
