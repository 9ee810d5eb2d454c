"""Runs compose services without Docker: each in a network namespace and a read-only root.

The services come from `docker compose config`. Each sees only its own volumes and runs as the
Dockerfile's user. The namespaces share a bridge that leads nowhere else. The root holds this
checkout and Python, or is the image that scripts/check_image.py made, if DPPARTY_IMAGE_ROOT is set.
"""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

PROJECT = Path(__file__).resolve().parents[1]
DOCKERFILE = (PROJECT / "Dockerfile").read_text()


def dockerfile(keyword):
    return re.findall(f"^{keyword} (.*)", DOCKERFILE, re.MULTILINE)[-1]


UID, GID = map(int, dockerfile("USER").split(":"))


def need(condition, what):
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def compose_services(file, **variables):
    program = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    need(shutil.which(program[0]), "docker-compose on PATH")
    command = [*program, "--file", PROJECT / file, "--profile", "*", "config", "--format", "json"]
    text = subprocess.check_output(command, env=os.environ | variables, text=True)
    return json.loads(text.replace("$$", "$"))["services"]


class Machines(ExitStack):
    def __init__(self, folder, names):
        super().__init__()
        need(
            os.geteuid() == 0 and shutil.which("bwrap") and shutil.which("ip"), "root, bwrap and ip"
        )
        self.folder, self.prefix = folder, f"dpparty-{secrets.token_hex(3)}-"
        self.addresses = {name: f"192.0.2.{number}" for number, name in enumerate(names, 1)}

    def __enter__(self):
        with ExitStack() as undo:
            undo.push(super().__enter__())
            self._add_namespace("switch")
            self._ip("switch", "link add name bridge up type bridge")
            for number, (name, address) in enumerate(self.addresses.items()):
                self._add_namespace(name)
                peer = f"peer name eth0 netns {self.prefix}{name}"
                self._ip("switch", f"link add port{number} up master bridge type veth {peer}")
                self._ip(name, f"address add {address}/24 dev eth0")
                self._ip(name, "link set eth0 up")
            undo.pop_all()
        hosts = {"localhost": "127.0.0.1", **self.addresses}
        (self.folder / "hosts").write_text("".join(f"{ip} {name}\n" for name, ip in hosts.items()))
        (self.folder / "resolv.conf").touch()
        return self

    def _add_namespace(self, name):
        subprocess.run(["ip", "netns", "add", self.prefix + name], check=True)
        self.callback(subprocess.run, ["ip", "netns", "delete", self.prefix + name])
        self._ip(name, "link set lo up")

    def _ip(self, name, command):
        subprocess.run(["ip", "-n", self.prefix + name, *command.split()], check=True)

    def volume(self, name, project=""):
        path = self.folder / "volumes" / project / name
        path.mkdir(parents=True, exist_ok=True)
        os.chown(path, UID, GID)
        return path

    def start(self, host, service, command=None, project=""):
        """Like `docker compose up`, for one service. With `command`, like `exec`."""
        assert service["read_only"] and service["cap_drop"] == ["ALL"]
        environment = dict(word.split("=") for word in dockerfile("ENV").split())
        scratch = [w for target in service["tmpfs"] for w in ("--perms", "1777", "--tmpfs", target)]
        if image := os.environ.get("DPPARTY_IMAGE_ROOT"):
            mounts = ["--ro-bind", image, "/", *scratch]
        else:
            environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
            mounts = scratch + _this_machines_python()  # the checkout may lie under /tmp
        for name in ("hosts", "resolv.conf"):
            mounts += ["--ro-bind", self.folder / name, f"/etc/{name}"]
        for volume in service["volumes"]:
            source = volume["source"]
            source = source if volume["type"] == "bind" else self.volume(source, project)
            mounts += [
                "--ro-bind" if volume.get("read_only") else "--bind",
                source,
                volume["target"],
            ]
        mounts += ["--dev", "/dev", "--proc", "/proc", "--remount-ro", "/"]
        isolation = [
            "--unshare-pid",
            "--die-with-parent",
            "--chdir",
            service.get("working_dir", "/"),
        ]
        isolation += ["--unshare-net"] * (service.get("network_mode") == "none")
        entrypoint = service["entrypoint"] or json.loads(dockerfile("ENTRYPOINT"))
        process = subprocess.Popen(
            [
                *(shutil.which("ip"), "netns", "exec", self.prefix + host),
                *("bwrap", *mounts, *isolation),
                *("setpriv", f"--reuid={UID}", f"--regid={GID}", "--clear-groups"),
                *(command or entrypoint + service["command"]),
            ],
            env=environment | service.get("environment", {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def run(self, *arguments, status=0, **options):
        process = self.start(*arguments, **options)
        output = process.communicate(timeout=120)[0]
        assert process.returncode == status, output
        return output

    def wait_until_healthy(self, process, host, service, project=""):
        kind, *check = service["healthcheck"]["test"]
        assert kind == "CMD"
        deadline = time.monotonic() + 90
        while self.start(host, service, check, project).wait(timeout=30):
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(1)


def stop(process):
    """Like `docker compose stop`: SIGTERM to the service's own process. Gives its exit status."""
    (init,) = psutil.Process(process.pid).children()
    (service,) = init.children()
    service.terminate()
    return process.wait(timeout=10)


def _this_machines_python():
    folders = ["/usr", "/bin", "/lib", "/lib64", "/etc", sys.base_prefix, sys.prefix]
    mounts = ["--dir", "/srv"]
    for folder in map(Path, [*folders, PROJECT / "dpparty"]):
        for parent in reversed(folder.parents[:-1]):
            mounts += ["--dir", parent]  # open to the image's user, unlike /root
        mounts += ["--ro-bind-try", folder, folder]
    return mounts
