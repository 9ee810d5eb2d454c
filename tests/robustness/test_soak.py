"""A short soak, and proof that its checks can fail. `python scripts/soak.py` is the long one."""

import os
import sqlite3
import threading
from contextlib import closing

import pytest

from dpparty.service import run
from scripts import soak
from tests.cluster import Cluster
from tests.launcher import wrap

_LEAKED = []


def leak():
    def draw(original, *arguments):
        for _ in range(3):
            thread = threading.Thread(target=threading.Event().wait, daemon=True)
            _LEAKED.append((os.urandom(4 << 20), os.dup(2), thread.start()))
        original(*arguments)

    wrap(run, "_draw", draw)


def test_a_fault_of_each_kind_leaves_the_ledgers_right(tmp_path):
    with Cluster(tmp_path, proxied={}) as cluster:
        trials = soak.Soak(cluster.serve(), seed=0, minutes=4)
        for fault in (None, *soak.ALL_FAULTS):
            trials.release(fault)
        assert trials.audit() == []

        cluster.leader.node.kill()
        with closing(sqlite3.connect(cluster.leader.home / "ledger.db")) as ledger, ledger:
            ledger.execute("DELETE FROM charges WHERE time = (SELECT min(time) FROM charges)")
        with (tmp_path / "draws.log").open("a") as draws:
            print('["north", "r0", true]', file=draws)
        problems = "\n".join(trials.audit())
        assert all(words in problems for words in ("has spent", "no charge", "drawn 2 times"))


def test_a_slow_leak_is_told_from_warming_up_and_from_spikes():
    def leaks(memory_mb):
        return soak.leaks(soak.growth([{"leader memory_mb": memory_mb(n)} for n in range(300)]))

    assert not leaks(lambda n: 200 + min(n, 40) + 50 * (n % 9 == 0))
    assert leaks(lambda n: 200 + n / 10)


@pytest.mark.slow
def test_a_longer_soak_finds_a_planted_leak_and_nothing_else(tmp_path):
    with Cluster(tmp_path, proxied={}) as cluster:
        cluster.follower.faults.append(leak)
        report = soak.run(cluster, with_kills=12, without=18)
    found = [problem.split(" grew ")[0] for problem in report["problems"]]
    assert found == [f"follower {figure}" for figure in soak.ALLOWED_GROWTH]
