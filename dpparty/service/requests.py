"""The three signed statements about a release: the request, "ready" and "go"."""

import re
import secrets
from dataclasses import dataclass
from typing import TYPE_CHECKING

from google.protobuf.message import DecodeError

from dpparty.crypto import signing
from dpparty.errors import InputError, ProtocolError
from dpparty.privacy.budget import parse_epsilon
from dpparty.protocol.request import Request
from dpparty.service import wire_pb2 as wire

if TYPE_CHECKING:
    from dpparty.release.analyst import Release

_MAX_REQUEST_BYTES = 8192


def new_id() -> str:
    return secrets.token_hex(8)


def check_id(release_id: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", release_id, re.ASCII):
        raise InputError(
            f"{release_id[:80]!r} cannot be a release's ID. Use up to 64 letters, digits and . _ -"
        )
    return release_id


@dataclass(frozen=True)
class SignedRequest:
    """Parties are fingerprints. Two requests are the same if their `encoded` bytes are."""

    id: str
    requester: str
    leader: str
    follower: str
    study: str
    parameters: Request
    encoded: bytes
    signature: bytes

    @classmethod
    def make(
        cls,
        key: signing.PrivateKey,
        release_id: str,
        requester: str,
        owners: list[str],
        study: str,
        parameters: Request,
    ) -> "SignedRequest":
        encoded = wire.Request(
            id=release_id,
            requester=requester,
            owners=sorted(owners),
            study=study,
            epsilon=str(parameters.epsilon),
            score=parameters.score,
            specializations=parameters.specializations,
        ).SerializeToString()
        signature = signing.sign(key, _statement("request", encoded))
        return cls.from_wire(wire.SignedRequest(request=encoded, signature=signature))

    @classmethod
    def from_wire(cls, message: wire.SignedRequest) -> "SignedRequest":
        """Checks the form, and not yet the signature."""
        try:
            fields = wire.Request.FromString(message.request)
            leader, follower = fields.owners
            keys = (fields.requester, leader, follower)
            if (
                message.ByteSize() > _MAX_REQUEST_BYTES
                or leader >= follower
                or any(signing.parse_fingerprint(key) != key for key in keys)
            ):
                raise ValueError("it is too long, or does not name its parties in order")
            rounds = fields.specializations if fields.HasField("specializations") else None
            parameters = Request(parse_epsilon(fields.epsilon), fields.score, rounds)
            check_id(fields.id)
        except (DecodeError, ValueError) as error:
            raise ProtocolError(f"The request is malformed: {error}") from None
        return cls(fields.id, *keys, fields.study, parameters, message.request, message.signature)

    def to_wire(self) -> wire.SignedRequest:
        return wire.SignedRequest(request=self.encoded, signature=self.signature)

    def other_owner(self, fingerprint: str) -> str:
        return self.follower if fingerprint == self.leader else self.leader

    def is_between(self, one: str, other: str) -> bool:
        return {one, other} == {self.leader, self.follower}

    def is_signed_by(self, certificate: str) -> bool:
        return signing.verify(certificate, _statement("request", self.encoded), self.signature)

    def ready(self) -> bytes:
        """What the follower signs: it will pay if the leader does."""
        return _statement("ready", self.encoded)

    def go(self, milliseconds: int) -> bytes:
        """What the leader signs: it has paid."""
        return _statement(f"go at {milliseconds}", self.encoded)

    def verified(self, files: dict[str, bytes]) -> "Release":
        """The release in `files`, if both owners signed it as the answer to this request."""
        from dpparty.release.analyst import Release

        release = Release.from_files(files, [self.leader, self.follower])
        if (release.id, release.epsilon) != (self.id, self.parameters.epsilon):
            raise ProtocolError(f"The node sent another release in place of {self.id}.")
        return release


def _statement(kind: str, request: bytes) -> bytes:
    # The label keeps one statement from passing for another, for release.json or a certificate.
    return f"dpparty v1 {kind}\0".encode() + request
