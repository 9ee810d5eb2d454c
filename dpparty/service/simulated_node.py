"""One owner's process in a simulation. It talks to its parent on a pipe, and ends when that closes.

A table's problems go back on the pipe, before any node serves, and never over gRPC.
"""

import logging
import os
import pickle
import queue
import resource
import shutil
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from dpparty.errors import DppartyError, InputError


def main(parent: Connection, scratch: str) -> None:
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        with suppress(EOFError, OSError):
            while True:
                inbox.put(parent.recv_bytes())
        shutil.rmtree(scratch, ignore_errors=True)  # the parent died, and left copies of the tables
        os._exit(1)

    listener = threading.Thread(target=listen, daemon=True)
    listener.start()
    logging.getLogger("dpparty").setLevel(logging.ERROR)
    with suppress(BrokenPipeError):
        try:
            _serve(parent, inbox)
        except (DppartyError, OSError) as error:
            parent.send(error)
    listener.join()


def _serve(parent: Connection, inbox: "queue.SimpleQueue[bytes]") -> None:
    from dpparty.service.home import Home
    from dpparty.service.server import Server
    from dpparty.study.model import Study

    path, study, table = pickle.loads(inbox.get())
    home = Home(path)
    try:
        warnings = home.studies.add(Study.from_json(study), table).warnings
    except InputError as error:  # a DataFrame has no file name to tell it from the other
        raise InputError(f"{home.name}: {error}") from None
    del table
    server = Server(home, simulated=True)
    parent.send((server.port, [f"{home.name}: {warning}" for warning in warnings]))
    inbox.get()
    server.start()
    parent.send("serving")
    inbox.get()
    with server.node.run_slot:
        traffic = server.node.traffic
        parent.send((traffic["bytes"], traffic["round_trips"], _peak_memory_bytes()))


def _peak_memory_bytes() -> int:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # Linux's getrusage would count the parent's peak too.
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])), sys.argv[2])
