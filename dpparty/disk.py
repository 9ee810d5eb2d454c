"""Files that are either whole or absent, and locks that end with their process."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def write_file(path: Path, content: bytes, *, public: bool = False) -> None:
    with replacing(path, public=public) as file:
        file.write(content)


@contextmanager
def replacing(path: Path, *, public: bool = False) -> Iterator[BinaryIO]:
    """Replace `path` durably and at once. Unless it is public, only this user can read it."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".writing-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            if public:  # `mkstemp` made it private
                os.fchmod(descriptor, 0o644)
            os.fsync(descriptor)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)
    with _opened(path.parent, os.O_RDONLY) as folder:
        os.fsync(folder)


@contextmanager
def locked(path: Path, *, shared: bool = False, wait: bool = True) -> Iterator[None]:
    """Lock a folder, or a file made for the purpose. Without `wait`, may raise BlockingIOError."""
    with _opened(path, os.O_RDONLY if path.is_dir() else os.O_RDWR | os.O_CREAT) as descriptor:
        kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        fcntl.flock(descriptor, kind if wait else kind | fcntl.LOCK_NB)
        yield


@contextmanager
def _opened(path: Path, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
