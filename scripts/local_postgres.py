"""A throw-away PostgreSQL server on loopback, for the tests and the measurements."""

import os
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def find_programs() -> Path | None:
    if on_path := shutil.which("initdb"):
        return Path(on_path).parent
    return max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)


@contextmanager
def local_postgres(password: str) -> Iterator[str]:
    """Yields the server's URL."""
    programs = find_programs()
    if programs is None:
        raise SystemExit("PostgreSQL is not installed.")
    user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program: str, *arguments: str) -> None:
            command = [str(programs / program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(password)
        Path(folder, "password").chmod(0o644)
        login = ["-U", "owner", "-A", "scram-sha-256", "--pwfile", "password"]
        run("initdb", *login, "-E", "UTF8", "--locale", "C.UTF-8", "--no-sync")
        settings = f"-h 127.0.0.1 -p {port} -k '' -c fsync=off"
        run("pg_ctl", "-o", settings, "-l", "log", "-w", "start")
        try:
            yield f"postgresql://owner:{password}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")
