"""A release's progress on standard error: a bar at a terminal, and plain lines elsewhere."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dpparty.service.coordinator import Progress


@contextmanager
def progress_display(first_words: str) -> Iterator[Callable[["Progress"], None]]:
    if not sys.stderr.isatty():
        yield _lines()
        return
    from rich.console import Console
    from rich.progress import BarColumn, SpinnerColumn, TextColumn, TimeElapsedColumn
    from rich.progress import Progress as Bar

    text = TextColumn("{task.description}", markup=False)
    columns = (SpinnerColumn(), BarColumn(20), TimeElapsedColumn(), text)
    with Bar(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(first_words, total=None)

        def show(update: "Progress") -> None:
            words = _words(update) if update.total else f"{update.id} {_words(update)}"
            if update.total:  # one step more than the draws: counting and signing
                bar.update(task, completed=update.done, total=update.total + 1)
            bar.update(task, description=words)

        yield show


def _lines() -> Callable[["Progress"], None]:
    last = ""

    def show(update: "Progress") -> None:
        nonlocal last
        if last != (last := f"release {update.id} {_words(update)}"):
            print(last, file=sys.stderr, flush=True)

    return show


def _words(update: "Progress") -> str:
    state = f"{update.state} {update.done}/{update.total}" if update.total else update.state
    return f"{state}: {update.detail}" if update.detail else state
