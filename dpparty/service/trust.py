"""The parties whose keys a home has pinned. Every use reads the file, so changes apply at once."""

import json
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property, lru_cache
from pathlib import Path

from dpparty.crypto import signing
from dpparty.disk import locked, write_file
from dpparty.errors import InputError
from dpparty.service import identity
from dpparty.service.config import Address
from dpparty.study.files import read_text, suggest


class Role(StrEnum):
    OWNER = "owner"
    COORDINATOR = "coordinator"


@dataclass(frozen=True)
class Party:
    certificate: str
    roles: tuple[Role, ...]
    address: str | None

    @cached_property
    def name(self) -> str:
        return signing.party_name(self.certificate)

    @cached_property
    def fingerprint(self) -> str:
        return signing.fingerprint(self.certificate)

    def to_json(self) -> dict[str, object]:
        return {key: getattr(self, key) for key in ("name", "fingerprint", "roles", "address")}


def read_root(path: Path, expected_fingerprint: str | None = None) -> str:
    """Another party's `identity.crt`, checked and in the form in which its home has it."""
    text = read_text(path)
    try:
        root = identity.certificate_pem(signing.load_certificate(text))
        found = signing.fingerprint(root)
        identity.check_name(signing.party_name(root))
        if not identity.is_issued_by(root, root):
            raise InputError("This is not a root certificate.")
        if identity.days_left(root) < 0:
            raise InputError(f"It expired on {identity.expiry(root):%Y-%m-%d}.")
    except InputError as error:
        raise InputError(f"{path}: {error} Ask the party for its identity.crt.") from None
    if expected_fingerprint is not None and found != signing.parse_fingerprint(
        expected_fingerprint
    ):
        raise InputError(
            f"{path} has the fingerprint {found}, not the one given. Nothing was trusted. "
            "Check both with the party, by another route."
        )
    return root


class TrustList:
    def __init__(self, path: Path) -> None:
        self._path = path

    def parties(self, role: Role | None = None) -> list[Party]:
        try:
            parties = _parse(read_text(self._path))
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{self._path} is missing or damaged. Move it away and run `dpparty restore`."
            ) from None
        return [party for party in parties if role is None or role in party.roles]

    def named(self, name: str, role: Role | None = None) -> Party:
        """By its name or its fingerprint."""
        parties = self.parties(role)
        for party in parties:
            if name.casefold() in (party.name.casefold(), party.fingerprint):
                return party
        hint = suggest(name, [party.name for party in parties]) or " See `dpparty status`."
        raise InputError(f"This home trusts no {role or 'party'} named {name!r}.{hint}")

    def add(self, root: str, role: Role, address: str | None) -> Party:
        """Pin a key, or give a pinned one another role or address."""
        new = Party(root, (role,), None if address is None else str(Address.parse(address)))
        with locked(self._path.parent):
            others = []
            for old in self.parties():
                if old.fingerprint == new.fingerprint:
                    new = Party(root, tuple(sorted({role, *old.roles})), new.address or old.address)
                elif old.name.casefold() == new.name.casefold():
                    raise InputError(
                        f"Another key is already trusted as {old.name}. If this one replaces it, "
                        "run `dpparty untrust` on that name first."
                    )
                else:
                    others.append(old)
            if role is Role.OWNER and new.address is None:
                raise InputError("Give the address of the owner's node: --address HOST:PORT.")
            self.save([*others, new])
        return new

    def remove(self, name: str) -> Party:
        with locked(self._path.parent):
            gone = self.named(name)
            self.save([party for party in self.parties() if party != gone])
        return gone

    def save(self, parties: list[Party]) -> None:
        entries = [{**party.to_json(), "certificate": party.certificate} for party in parties]
        write_file(self._path, json.dumps(entries, indent=2).encode())


@lru_cache(maxsize=4)
def _parse(text: str) -> tuple[Party, ...]:
    return tuple(
        Party(entry["certificate"], tuple(map(Role, entry["roles"])), entry["address"])
        for entry in json.loads(text)
    )
