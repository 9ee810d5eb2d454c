"""Many releases between two real nodes on loopback, with kills and cut links at random moments.

    python scripts/soak.py [--releases 500] [--minutes 60] [--seed 0]

In the first two fifths anything may be killed. In the rest only the coordinator and the links
suffer, so the same two processes serve throughout and a leak has time to show. The seed fixes the
requests and the faults; where each fault lands also depends on the machine.
"""

import argparse
import json
import random
import shutil
import statistics
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from pathlib import Path

import psutil

sys.path.append(str(Path(__file__).resolve().parents[1]))

from dpparty.release.analyst import Release
from dpparty.service.home import Home
from dpparty.service.ledger import State
from tests.cluster import Cluster, until

LINK_FAULTS = ("kill coordinator", "cut link")
ALL_FAULTS = ("kill leader", "kill follower", *LINK_FAULTS)
RELEASES_A_STALL = 100
STALL_SECONDS = 15  # longer than a node waits for a silent peer
ALLOWED_GROWTH = {"memory_mb": 12, "threads": 4, "open_files": 4}
EPSILONS = tuple(map(Fraction, ("1/10", "1/3", "1", "5/2")))


@dataclass
class Trial:
    id: str
    epsilon: Fraction
    fault: str | None
    struck_while: str | None = None
    status: int | None = None
    """The coordinator's last exit status."""


class Soak:
    def __init__(self, cluster: Cluster, seed: int, minutes: float) -> None:
        self.cluster, self.deadline = cluster, time.monotonic() + 60 * minutes
        self.random = random.Random(seed)
        self.ledgers = [Home(owner.home).ledger for owner in cluster.owners]
        self.trials: list[Trial] = []
        self.calm_seconds: list[float] = []
        self.logs: list[str] = []

    def plan(self, releases: int, faults: tuple[str, ...]) -> list[str | None]:
        """Every second release has a fault. The first has none, and shows how long one takes."""
        plan: list[str | None] = [faults[n % len(faults)] for n in range(releases // 2)]
        plan += ["stall link"] * (releases // RELEASES_A_STALL)
        plan += [None] * (releases - len(plan) - 1)
        self.random.shuffle(plan)
        return [None, *plan]

    def release(self, fault: str | None) -> None:
        assert time.monotonic() < self.deadline, f"out of time after {len(self.trials)} releases"
        trial = Trial(f"r{len(self.trials)}", self.random.choice(EPSILONS), fault)
        self.trials.append(trial)
        score = self.random.choice(("grid", "paper"))
        ask = partial(self.cluster.ask, trial.id, "--score", score, epsilon=trial.epsilon)
        share, pause = self.random.uniform(0, 0.9), self.random.random()

        began, asking = time.monotonic(), ask()
        if fault:
            time.sleep(share * statistics.median(self.calm_seconds[-9:]))
            entry = self.entries(trial)[0]
            trial.struck_while = entry.state if entry else "not yet asked"
            self.strike(fault, asking, pause)
        else:
            until(lambda: self.is_settled(trial) or not asking.is_running())
            self.calm_seconds.append(time.monotonic() - began)
        result = asking.wait()
        if fault:  # as a user would: the same command again
            self.logs.append(result.stderr)
            result = ask().wait()
        self.logs.append(result.stderr)
        trial.status = result.status
        assert result.status in ((0, 1) if fault else (0,)), (trial, result)
        until(lambda: self.is_settled(trial))
        assert all(owner.node.is_running() for owner in self.cluster.owners), "a node has died"

    def strike(self, fault: str, asking, pause: float) -> None:
        action, victim = fault.split()
        if victim == "coordinator":
            asking.kill()
        elif victim == "link":
            for proxy in self.cluster.proxies:
                proxy.cut() if action == "cut" else proxy.freeze()
            time.sleep(pause if action == "cut" else STALL_SECONDS)
            for proxy in self.cluster.proxies:
                proxy.mend()
        else:
            owner = getattr(self.cluster, victim)
            owner.node.kill()
            self.logs.append(owner.node.stderr)
            time.sleep(pause)
            owner.serve()

    def entries(self, trial: Trial) -> list:
        found = []
        for ledger in self.ledgers:
            with ledger.read() as transaction:
                found.append(transaction.get(trial.id))
        return found

    def is_settled(self, trial: Trial) -> bool:
        return all(entry and entry.settled for entry in self.entries(trial))

    def usage(self) -> dict[str, float]:
        usage = {}
        for role in ("leader", "follower"):
            process = psutil.Process(getattr(self.cluster, role).node.pid)
            usage[f"{role} memory_mb"] = round(process.memory_info().rss / 1e6, 1)
            usage[f"{role} threads"] = process.num_threads()
            usage[f"{role} open_files"] = process.num_fds()
        return usage

    def audit(self) -> list[str]:
        """All that is wrong with the two ledgers, the draws, the folders and the logs."""
        cluster, asked = self.cluster, sum(trial.epsilon for trial in self.trials)
        problems, draws = [], cluster.draws()
        for owner, ledger in zip(cluster.owners, self.ledgers, strict=True):
            self.logs.append(owner.node.stderr)
            with ledger.read() as transaction:
                if (spent := transaction.spent()) != asked:
                    problems.append(f"{owner.name} has spent {spent}, not the {asked} asked for")
                if transaction.sql("PRAGMA integrity_check").fetchall() != [("ok",)]:
                    problems.append(f"{owner.name}'s ledger is damaged")
                for trial in self.trials:
                    found = self._audit_one(transaction, trial, draws[owner.name, trial.id])
                    problems += [f"{trial.id} at {owner.name} {problem}" for problem in found]
        return problems + [f"a log holds a traceback:\n{t}" for t in self.logs if "Traceback" in t]

    def _audit_one(self, transaction, trial: Trial, draws: int):
        entry, is_done = transaction.get(trial.id), trial.status == 0
        if entry.state is not (State.DONE if is_done else State.FAILED):
            yield f"is {entry.state}, and the coordinator's exit status was {trial.status}"
        if not is_done <= draws <= 1:
            yield f"was drawn {draws} times"
        if not entry.charged:
            yield "has no charge"
        if trial.fault == "kill coordinator" and not is_done:
            yield "did not outlive its coordinator"
        if is_done:
            signers = [owner.fingerprint for owner in self.cluster.owners]
            published = Release.load(self.cluster.folder / f"out-{trial.id}", signers)
            if transaction.files(entry) != published.files:
                yield "differs from the coordinator's folder"


def growth(samples: list[dict[str, float]]) -> dict[str, tuple[float, float]]:
    """Each figure's median in the second sixth of a stretch, after its warm-up, and in the last."""
    size = max(len(samples) // 6, 1)
    windows = samples[size : 2 * size], samples[-size:]
    return {
        key: tuple(statistics.median_low(sample[key] for sample in window) for window in windows)
        for key in samples[0]
    }


def leaks(figures: dict[str, tuple[float, float]]) -> list[str]:
    return [
        f"{key} grew from {early} to {late}"
        for key, (early, late) in figures.items()
        if late - early > ALLOWED_GROWTH[key.split()[1]]
    ]


def run(cluster: Cluster, with_kills: int, without: int, seed: int = 0, minutes: float = 4) -> dict:
    """Soak a proxied cluster whose nodes have not started. `problems` is empty if all is well."""
    began = time.monotonic()
    for owner, proxy in zip(cluster.parties[:2], cluster.proxies, strict=True):
        cluster.coordinator.trust(owner, "owner", f"127.0.0.1:{proxy.port}")
    soak, samples = Soak(cluster.serve(), seed, minutes), []
    plan = soak.plan(with_kills, ALL_FAULTS) + soak.plan(without, LINK_FAULTS)
    for done, fault in enumerate(plan, 1):
        soak.release(fault)
        if done > with_kills:
            samples.append(soak.usage())
        if done % 25 == 0:
            print(f"{done} in {time.monotonic() - began:.0f} s: {soak.usage()}", file=sys.stderr)
    trials, figures = soak.trials, growth(samples)
    return {
        "releases": Counter("failed" if trial.status else "done" for trial in trials),
        "faults": Counter(trial.fault for trial in trials if trial.fault),
        "leader_was": Counter(trial.struck_while for trial in trials if trial.fault),
        "epsilon_asked": str(sum(trial.epsilon for trial in trials)),
        "early_and_late": figures,
        "problems": soak.audit() + leaks(figures),
        "seconds": round(time.monotonic() - began),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--releases", type=int, default=500)
    parser.add_argument("--minutes", type=float, default=60, help="fail if it takes longer")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.releases < 5:
        parser.error("--releases must be at least 5")
    with_kills = options.releases * 2 // 5
    folder = tempfile.mkdtemp(prefix="dpparty-soak-")
    print(f"Homes and logs are in {folder}, and stay there if the soak fails.", file=sys.stderr)
    with Cluster(folder, budget=options.releases * max(EPSILONS), proxied={}) as cluster:
        report = run(
            cluster, with_kills, options.releases - with_kills, options.seed, options.minutes
        )
    print(json.dumps(report, indent=2))
    if report["problems"]:
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
