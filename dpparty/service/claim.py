"""A release's ID, saved in its folder before anything is sent, so that a rerun picks it up."""

from contextlib import suppress
from pathlib import Path

from dpparty.disk import locked, write_file
from dpparty.release.names import SAVED_ID
from dpparty.service.requests import check_id, new_id


def _check_destination(out: Path, release_id: str | None) -> None:
    # Slow to import, and a request into a new folder need not wait for it.
    from dpparty.release.files import check_destination

    check_destination(out, release_id)


class Claim:
    def __init__(self, chosen_id: str | None, out: Path | None) -> None:
        self.out = out
        self.is_chosen = chosen_id is not None
        self._made_folder = self._made_file = False
        known = None if chosen_id is None else check_id(chosen_id)
        self.id = known or new_id()
        if out:
            saved = out / SAVED_ID
            with suppress(OSError):  # then the check below says why
                out.mkdir(parents=True)
                self._made_folder = True
            if not (self._made_folder or saved.is_file()):
                _check_destination(out, known)
            with locked(out):  # the same command twice at once gets one ID
                self._made_file = not saved.is_file()
                if not self._made_file:
                    known = known or check_id(saved.read_text(errors="replace").strip())
                    self.id = known
                    _check_destination(out, known)
                self._save()
        self.is_new = known is None
        """No node can know this ID."""

    def renew(self) -> None:
        self.id, self.is_new = new_id(), True
        self._save()

    def keep(self) -> None:
        """A node may have recorded the ID."""
        self._made_file = False

    def withdraw(self) -> None:
        """Leave nothing behind a request that no node took."""
        if self.out and self._made_file:
            (self.out / SAVED_ID).unlink(missing_ok=True)
            if self._made_folder:
                with suppress(OSError):
                    self.out.rmdir()

    def _save(self) -> None:
        if self.out:
            write_file(self.out / SAVED_ID, self.id.encode(), public=True)
