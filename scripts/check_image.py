"""Run the Dockerfile's steps in clean Debian roots, then `dpparty demo` in the result.

    sudo python3 scripts/check_image.py FOLDER

For machines with no Docker engine; it needs debootstrap and bubblewrap. Debian's minimal system
stands in for the base image. FOLDER must be new. It keeps the last stage in FOLDER/image, on which
tests/deploy runs the compose files when DPPARTY_IMAGE_ROOT names it.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]


@dataclass
class Stage:
    root: Path
    environment: dict = field(default_factory=lambda: {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"})
    arguments: dict = field(default_factory=dict)
    user: str = "0:0"
    entrypoint: list = field(default_factory=list)

    def run(self, command, *options):
        uid, gid = self.user.split(":")
        sandbox = ["bwrap", "--bind", self.root, "/", "--dev", "/dev", "--proc", "/proc", *options]
        become = ["setpriv", "--reuid", uid, "--regid", gid, "--clear-groups"]
        call(*sandbox, "--chdir", "/", *become, *command, env=self.environment | self.arguments)


def call(*command, env=None):
    subprocess.run(command, check=True, env=env)


def instructions():
    for line in (PROJECT / "Dockerfile").read_text().replace("\\\n", " ").splitlines():
        if line.strip() and not line.startswith("#"):
            yield line.split(None, 1)


def begin(base, root, stages):
    if base in stages:
        call("cp", "-a", stages[base].root, root)
        return Stage(root, dict(stages[base].environment), user=stages[base].user)
    suite = base.removeprefix("debian:").removesuffix("-slim")
    call("debootstrap", "--variant=minbase", suite, root)
    return Stage(root)


def copy(words, stage, stages):
    context = PROJECT
    if words[0].startswith("--from="):
        context = stages[words.pop(0).removeprefix("--from=")].root
    *sources, target = words
    folder = stage.root / target.lstrip("/")
    folder.mkdir(parents=True, exist_ok=True)
    for source in (context / name.lstrip("/") for name in sources):
        if source.is_dir():
            ignore = shutil.ignore_patterns("__pycache__") if context == PROJECT else None
            shutil.copytree(source, folder, symlinks=True, ignore=ignore, dirs_exist_ok=True)
        else:
            shutil.copy2(source, folder)


def build_network():
    """This machine's resolver, and its certificate authorities if pip is set to use them."""
    options = ["--perms", "1777", "--tmpfs", "/tmp"]
    for name in ("/etc/resolv.conf", "/etc/hosts"):
        options += ["--ro-bind", name, name]
    if authorities := os.environ.get("PIP_CERT"):
        options += ["--ro-bind", authorities, "/tmp/ca.crt", "--setenv", "PIP_CERT", "/tmp/ca.crt"]
    return options


def build(folder):
    stages, stage = {}, None
    for keyword, text in instructions():
        print(f"\n>>> {keyword} {text}", flush=True)
        match keyword:
            case "FROM":
                base, _, name = text.partition(" AS ")
                stage = stages[name or "image"] = begin(base, folder / (name or "image"), stages)
            case "RUN":
                stage.run(["sh", "-c", text], *build_network())
            case "COPY":
                copy(shlex.split(text), stage, stages)
            case "ARG" | "ENV":
                values = stage.arguments if keyword == "ARG" else stage.environment
                values.update(word.split("=", 1) for word in shlex.split(text))
            case "USER":
                stage.user = text
            case "ENTRYPOINT":
                stage.entrypoint = json.loads(text)
            case "CMD" | "EXPOSE":
                pass  # they change no file
            case _:
                raise SystemExit(f"This script does not know {keyword}.")
    return stage


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.resolve()
    folder.mkdir(parents=True)
    image = build(folder)
    if image.user.startswith("0:"):
        raise SystemExit("The image runs as root.")
    locked_down = ["--unshare-net", "--perms", "1777", "--tmpfs", "/tmp", "--remount-ro", "/"]
    image.run([*image.entrypoint, "demo"], *locked_down)
    call("du", "-sh", "--apparent-size", image.root / "opt", image.root / "usr")


if __name__ == "__main__":
    main()
