"""Runs `dpparty` commands as real processes, forked from one that has done the slow imports.

The product has no hooks for tests. A fault is a function that runs in the new process before the
command does, and wraps the product's functions from outside.
"""

import json
import multiprocessing
import os
import signal
import sqlite3
import sys
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from uuid import uuid4

from dpparty.cli.main import main
from dpparty.service import run
from dpparty.service.ledger import Ledger, Transaction
from dpparty.service.node import Link

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.preloaded"])


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def error(self):
        """The one message of a command that failed."""
        assert "Traceback" not in self.stderr
        (message,) = self.stderr.split("error: ", 1)[1:]
        return message


class Command:
    """One running `dpparty` process. Its output goes to files in `folder`."""

    def __init__(self, folder, arguments, faults=()):
        self._output = Path(folder, f"output-{uuid4().hex}")
        self._output.mkdir()
        for name in ("stdout", "stderr"):
            (self._output / name).touch()
        job = ([str(word) for word in arguments], folder, self._output, faults, dict(os.environ))
        self._process = _FORKS.Process(target=_run, args=job, daemon=True)
        self._process.start()
        self.pid = self._process.pid

    @property
    def stderr(self):
        return (self._output / "stderr").read_text()

    def is_running(self):
        return self._process.is_alive()

    def send(self, signal_number):
        if self.is_running():
            os.kill(self.pid, signal_number)

    def kill(self):
        self.send(signal.SIGKILL)
        self._process.join()

    def wait(self, status=None, seconds=120):
        """The result, which must have `status`, or one of several, if given."""
        self._process.join(seconds)
        if self.is_running():
            self.kill()
            raise AssertionError(f"still running after {seconds} s:\n{self.stderr}")
        result = Result(self._process.exitcode, (self._output / "stdout").read_text(), self.stderr)
        allowed = status if isinstance(status, tuple) else (status,)
        assert status is None or result.status in allowed, result
        return result


def _run(arguments, folder, output, faults, environment):
    import tests.preloaded  # noqa: F401

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for number, name in ((1, "stdout"), (2, "stderr")):
        os.dup2(os.open(output / name, os.O_WRONLY | os.O_APPEND), number)
    for fault in faults:
        fault()
    sys.argv = ["dpparty", *arguments]
    main()


def wrap(owner, name, wrapper):
    """Replace `owner.name` by `wrapper(original, *arguments)`."""
    original = getattr(owner, name)
    setattr(owner, name, lambda *args, **kwargs: wrapper(original, *args, **kwargs))


def _set(module, name, value):
    setattr(sys.modules[module], name, value)


def setting(module, name, value):
    """The fault of another value for a constant."""
    return partial(_set, module.__name__, name, value)


def _witness(log, ledgers):
    def draw(original, node, link, request, study):
        paid = []
        for path in ledgers:
            with closing(sqlite3.connect(path, timeout=30)) as ledger:
                query = "SELECT count(*) FROM charges WHERE request = ?"
                paid += ledger.execute(query, [request.encoded]).fetchone()
        with Path(log).open("a") as file:
            print(json.dumps([node.home.name, request.id, all(paid)]), file=file)
        original(node, link, request, study)

    wrap(run, "_draw", draw)


def witness(log, ledgers):
    """Note each time that a node begins to read rows, and whether both ledgers hold the charge."""
    return partial(_witness, log, ledgers)


def _at(phase, action):
    moment, _, state = phase.partition(" ")

    def move(original, ledger, entry, new_state, *reason):
        original(ledger, entry, new_state, *reason)
        if moment == "before" and new_state == state:
            action()

    def send(original, link, message):
        original(link, message)
        if moment == "sent" and type(message).__name__ == state:
            link.channel.flush()
            action()

    def select(original, *arguments):
        *arguments, progress = arguments
        return original(
            *arguments, lambda done, *rest: (done == 1 and action(), progress(done, *rest))
        )

    wrap(Transaction, "move", move)
    wrap(Link, "send", send)
    if moment == "after":
        wrap(Ledger, "write", partial(_write, state, action))
    if moment == "selection":
        wrap(run, "select", select)


@contextmanager
def _write(state, action, original, ledger):
    with original(ledger) as transaction:
        yield transaction
        if any(event.startswith(state) for _, event in transaction.events):
            transaction.sql("COMMIT")
            action()  # while no other thread can read the change and announce it
            transaction.sql("BEGIN")


def at(phase, action):
    """The fault of `action()` at a phase of a release.

    A phase is `before STATE` or `after STATE` (its commit), `sent MESSAGE`, or `selection`.
    """
    return partial(_at, phase, action)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def freeze():
    os.kill(os.getpid(), signal.SIGSTOP)


def _pause(gate):
    gate.touch()
    while gate.exists():
        time.sleep(0.01)


def pause(gate):
    """The action of making the file `gate`, and waiting until the test deletes it."""
    return partial(_pause, gate)
