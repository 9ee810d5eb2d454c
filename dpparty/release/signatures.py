"""Who signed a release: `signatures.json` covers `release.json`, which holds the tables' hashes."""

import base64
import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, TypeVar

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field, ValidationError

from dpparty.crypto import signing
from dpparty.errors import DppartyError, InputError
from dpparty.release.names import COUNTS, LABELS, MANIFEST, SIGNATURES

FORMAT_VERSION = 1

Files = Mapping[str, bytes]


class VerificationError(DppartyError):
    """The files are not what the two owners signed, or the signers are not the ones expected."""


@dataclass(frozen=True)
class Signer:
    name: str
    """What the signer calls itself. Only the fingerprint tells who it is."""
    fingerprint: str
    checked: bool
    """Whether the reader gave this fingerprint."""


class Versioned(BaseModel):
    """The fields that a reader needs from a JSON file. It passes over any others."""

    model_config = ConfigDict(strict=True, defer_build=True)

    format_version: int = Field(ge=1)


class _Seal(Versioned):
    files: dict[str, str]
    certificates: Annotated[list[str], Field(min_length=2, max_length=2)]


class _Signatures(Versioned):
    signatures: dict[str, Base64Bytes]


Model = TypeVar("Model", bound=Versioned)


def read_json(files: Files, name: str, model: type[Model]) -> Model:
    if name not in files:
        raise InputError(f"The release has no {name}.")
    try:
        version = Versioned.model_validate_json(files[name]).format_version
        if version > FORMAT_VERSION:
            raise InputError(
                f"{name} is in format {version}, which is newer than this dpparty's "
                f"({FORMAT_VERSION}). Upgrade dpparty to read it."
            )
        return model.model_validate_json(files[name])
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        place = "".join(f"{part!r:.80}: " for part in problem["loc"])
        raise InputError(f"{name} is damaged: {place}{problem['msg']}.") from None


def write_json(fields: Mapping[str, object]) -> bytes:
    fields = {"format_version": FORMAT_VERSION, **fields}
    return (json.dumps(fields, indent=1, ensure_ascii=False, allow_nan=False) + "\n").encode()


def write_signatures(signatures: Mapping[str, bytes]) -> bytes:
    encoded = {key: base64.b64encode(signatures[key]).decode() for key in sorted(signatures)}
    return write_json({"signatures": encoded})


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def verify(files: Files, fingerprints: Iterable[str] = ()) -> tuple[Signer, ...]:
    """Check that two keys signed these files, and that every fingerprint given is one of them.

    Anyone can make two keys and sign, so only both owners' fingerprints prove the origin.
    """
    fingerprints = [fingerprints] if isinstance(fingerprints, str) else fingerprints
    expected = {signing.parse_fingerprint(text) for text in fingerprints}
    seal = read_json(files, MANIFEST, _Seal)
    signatures = read_json(files, SIGNATURES, _Signatures).signatures
    try:
        owners = {signing.fingerprint(pem): pem for pem in seal.certificates}
        names = {key: signing.party_name(pem) for key, pem in owners.items()}
    except InputError as error:
        raise InputError(f"{MANIFEST} is damaged: 'certificates': {error}") from None
    if strangers := expected - owners.keys():
        raise VerificationError(
            f"This release was not signed by {min(strangers)}. It names {' and '.join(owners)}."
        )
    if len(owners) != 2 or signatures.keys() != owners.keys():
        raise _changed(f"{SIGNATURES} does not hold one signature from each of two owners")
    if files[SIGNATURES] != write_signatures(signatures):
        raise _changed(f"{SIGNATURES} was changed after it was written")
    for key, certificate in owners.items():
        if not signing.verify(certificate, files[MANIFEST], signatures[key]):
            raise _changed(f"The signature of {names[key]!r} does not match {MANIFEST}")
    for name in (COUNTS, LABELS):
        if name not in files:
            raise InputError(f"The release has no {name}.")
        if digest(files[name]) != seal.files.get(name):
            raise _changed(f"{name} was changed after it was signed (saving it again does that)")
    return tuple(
        Signer(names[key], key, key in expected) for key in sorted(owners, key=names.__getitem__)
    )


def _changed(cause: str) -> VerificationError:
    return VerificationError(f"{cause}. Get a fresh copy of the release.")
