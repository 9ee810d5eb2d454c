"""Fuzz the project's parsers with atheris. Install the `dev` and `fuzz` extras first.

    python scripts/fuzz.py [TARGET]... [--seconds 60] [--out out/fuzz]
    python scripts/fuzz.py TARGET --replay FILE

Each target (tests/robustness/targets.py) runs in a process of its own, with no sockets. It fails on
any exception but the product's own refusals, on an input that takes over 10 s and on 1 GB of
memory. The input behind each fault is saved in the output folder, beside libFuzzer's log.
"""

import argparse
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
import traceback
from collections import deque
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

SECONDS_AN_INPUT = 10
MEMORY_MB = 1024
MAX_INPUT_BYTES = 1 << 16
# libFuzzer looks at memory once a second. This stops what would fill the machine sooner.
_ADDRESS_SPACE = 8 << 30
# A ledger waits for the disk at each change, unless it is in memory.
_SCRATCH = "/dev/shm" if Path("/dev/shm").is_dir() else None


def make_target(name: str, folder: Path):
    from dpparty.crypto.paillier import PaillierKeys
    from tests.robustness.targets import TARGETS

    return TARGETS[name](folder, PaillierKeys())


def fuzz(name: str, seconds: float, out: Path, scratch: Path) -> None:
    """Run in this process until the time is up, print the figures and end the process."""
    import atheris

    resource.setrlimit(resource.RLIMIT_AS, (_ADDRESS_SPACE, _ADDRESS_SPACE))
    with atheris.instrument_imports(include=["dpparty"], enable_loader_override=False):
        target = make_target(name, scratch)
        for seed in target.seeds:  # loads what the product imports late
            target.accepts(seed)
    corpus = scratch / "corpus"
    corpus.mkdir()
    for number, seed in enumerate(target.seeds):
        (corpus / str(number)).write_bytes(seed)
    figures, faults = {"executions": 0, "accepted": 0}, {}
    accepted = deque(maxlen=200)
    began, cpu_began = time.monotonic(), time.process_time()

    def execute(data: bytes) -> None:
        figures["executions"] += 1
        try:
            if target.accepts(data):
                figures["accepted"] += 1
                accepted.append(data)
        except Exception as error:  # go on, so that one run finds them all
            frames = traceback.extract_tb(error.__traceback__)
            place = ([f for f in frames if "dpparty" in Path(f.filename).parts] or frames)[-1]
            fault = f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}"
            if fault not in faults:
                faults[fault] = str(out / f"{name}-fault-{len(faults)}")
                Path(faults[fault]).write_bytes(data)
                traceback.print_exc()
        if time.monotonic() - began > seconds:
            cpu_seconds = round(time.process_time() - cpu_began)
            peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
            found = [f"{fault}: {file}" for fault, file in faults.items()]
            figures.update(cpu_seconds=cpu_seconds, peak_mb=peak_mb, faults=found)
            print(json.dumps(figures), flush=True)
            os._exit(0)

    def mutate(data: bytes, max_size: int, seed: int) -> bytes:
        choices = random.Random(seed)
        # Most of libFuzzer's corpus is broken in some way, and would hide a second change.
        data = choices.choice(choices.choice(([data], target.seeds, accepted or [data])))
        return target.mutate(data, choices, lambda d, _: atheris.Mutate(d, max_size))[:max_size]

    flags = {
        "timeout": SECONDS_AN_INPUT,
        "rss_limit_mb": MEMORY_MB,
        "max_len": MAX_INPUT_BYTES,
        "len_control": 0,
        "artifact_prefix": out / f"{name}-",
    }
    arguments = [name, str(corpus), *(f"-{flag}={value}" for flag, value in flags.items())]
    atheris.Setup(arguments, execute, custom_mutator=mutate)
    atheris.Fuzz()


def supervise(name: str, seconds: float, out: Path) -> dict:
    log = out / f"{name}.log"
    with tempfile.TemporaryDirectory(dir=_SCRATCH) as scratch, log.open("w") as errors:
        command = [sys.executable, __file__, name, "--seconds", str(seconds)]
        try:
            child = subprocess.run(
                [*command, "--out", out, "--inside", scratch],
                stdout=subprocess.PIPE,
                stderr=errors,
                timeout=seconds + 300,
                check=True,
            )
        except subprocess.SubprocessError:
            return {"faults": [f"it hung, ran out of memory or could not start: see {log}"]}
    return json.loads(child.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("targets", nargs="*", metavar="TARGET", help="default: all")
    parser.add_argument("--seconds", type=float, default=60, help="for each target")
    parser.add_argument("--out", type=Path, default=Path("out/fuzz"))
    parser.add_argument("--replay", type=Path, metavar="FILE", help="run one saved input")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        return fuzz(*options.targets, options.seconds, options.out, options.inside)

    from tests.robustness.targets import TARGETS

    if set(options.targets) - set(TARGETS) or (options.replay and len(options.targets) != 1):
        parser.error(f"the targets are {', '.join(TARGETS)}; --replay takes one")
    if options.replay:
        with tempfile.TemporaryDirectory() as scratch:
            target = make_target(*options.targets, Path(scratch))
            return print("accepted" if target.accepts(options.replay.read_bytes()) else "refused")
    options.out.mkdir(parents=True, exist_ok=True)
    faults = []
    for name in options.targets or TARGETS:
        figures = supervise(name, options.seconds, options.out)
        print(json.dumps({"target": name, **figures}), flush=True)
        faults += figures["faults"]
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
