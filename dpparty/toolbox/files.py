"""Outputs: never over an input, and whole or not at all."""

from collections.abc import Iterable
from pathlib import Path

from dpparty.disk import write_file
from dpparty.errors import InputError


def check_output(out: str | Path | None, inputs: Iterable[object], *suffixes: str) -> None:
    """Refuse, before any work, an output that can't be written or that names an input."""
    if out is None:
        return
    out = Path(out)
    if not out.parent.is_dir():
        raise InputError(f"The folder {out.parent} does not exist. Create it first.")
    if out.exists() and not out.is_file():
        raise InputError(f"{out} is not a regular file. Name a file to write.")
    for path in (Path(item) for item in inputs if isinstance(item, str | Path)):
        if out.exists() and path.exists() and path.samefile(out):
            raise InputError(f"Writing {out} would overwrite an input. Choose another name.")
    if suffixes and out.suffix.lower() not in suffixes:
        raise InputError(f"The name {out} must end in {' or '.join(suffixes)}.")


def write_whole(out: str | Path, content: bytes) -> None:
    """Only its owner can read the file: these outputs come from private rows."""
    try:
        write_file(Path(out), content)
    except OSError as error:  # name the output, and not the temporary file
        raise OSError(error.errno, error.strerror, str(out)) from None
