"""Both ends of a call between parties: who is calling, and how errors cross the wire."""

import logging
import re
import socket
import ssl
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import grpc

from dpparty.errors import DppartyError, InputError, NotFinished, ProtocolError, Refused
from dpparty.service import identity
from dpparty.service.config import Address
from dpparty.service.home import TLS, Home
from dpparty.service.text import printable
from dpparty.service.transport import connect
from dpparty.service.trust import Party, Role

PROTOCOL_VERSION = 1
"""Raise it with any change to the messages, the selection or the bytes of a release."""

log = logging.getLogger(__name__)


class BadRequest(InputError):
    """The caller's mistake. Any other InputError is about this home, and stays here."""


class Failed(DppartyError):
    """A release or a call failed, for a reason that the other parties may hear."""


class Unreachable(NotFinished):
    """No answer. Trying again is safe."""


# The only errors whose text is ever sent.
_STATUS: dict[type[Exception], grpc.StatusCode] = {
    Refused: grpc.StatusCode.PERMISSION_DENIED,
    BadRequest: grpc.StatusCode.INVALID_ARGUMENT,
    NotFinished: grpc.StatusCode.RESOURCE_EXHAUSTED,
    Failed: grpc.StatusCode.ABORTED,
    ProtocolError: grpc.StatusCode.OUT_OF_RANGE,
}
_SILENCE = (
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.CANCELLED,
)


@contextmanager
def answering(home: Home, context: grpc.ServicerContext, *roles: Role) -> Iterator[Party]:
    """The caller, if it has one of the roles. Every call that a node serves runs inside this."""
    try:
        yield _caller(home, context, roles)
    except Exception as error:
        if status := _STATUS.get(type(error)):
            log.info("call from %s ended: %s", context.peer(), printable(str(error)))
            context.abort(status, printable(str(error)))
        log.error("call from %s failed: %s", context.peer(), for_log(error))
        context.abort(grpc.StatusCode.ABORTED, for_others(home, error))


def _caller(home: Home, context: grpc.ServicerContext, roles: tuple[Role, ...]) -> Party:
    # TLS checked the certificate when the connection began. Trust and dates change after that.
    certificate = cast(list[bytes], context.auth_context()["x509_pem_cert"])[0].decode()
    for party in home.known_parties():
        if identity.is_issued_by(certificate, party.certificate):
            if identity.days_left(certificate) < 0:
                raise Refused(f"The certificate of {party.name} has expired. Run `dpparty renew`.")
            if not set(roles) & set(party.roles):
                raise Refused(f"{home.name} does not trust {party.name} as {' or '.join(roles)}.")
            return party
    raise Refused(f"{home.name} does not trust this key.")


def for_others(home: Home, error: Exception) -> str:
    if isinstance(error, tuple(_STATUS)):
        return str(error)
    return f"{home.name} has trouble with its ledger or its home. Its steward should read its log."


def for_log(error: Exception, *, may_hold_rows: bool = False) -> str:
    """An error's text or, where that could quote a row, only its type and place."""
    if isinstance(error, DppartyError | OSError) and not may_hold_rows:
        return str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {place.filename}:{place.lineno}"


@contextmanager
def calling(home: Home, owner: Party) -> Iterator[grpc.Channel]:
    """A new connection to an owner's node. What goes wrong on it becomes one of our errors."""
    if identity.days_left(home.tls_pem) < 0:
        raise Refused(home.expiry_warning())
    try:
        with connect(str(owner.address), home.tls_pem, owner.certificate) as connection:
            yield connection
    except (grpc.RpcError, ProtocolError) as error:
        cause = error if isinstance(error, grpc.RpcError) else error.__cause__
        if isinstance(cause, grpc.RpcError):
            raise _explain(home, owner, cause) from None
        raise


def reason_given(error: DppartyError) -> str | None:
    """Why a stream ended, where one of the owners chose to end it and said so."""
    cause = error.__cause__
    if isinstance(cause, grpc.RpcError) and isinstance(cause, grpc.Call):
        return printable(cause.details() or "") if cause.code() is _STATUS[Failed] else None
    return str(error) if isinstance(error, Failed) else None


def _explain(home: Home, owner: Party, error: grpc.RpcError) -> Exception:
    details = printable(error.details() or "")
    for kind, status in _STATUS.items():
        if error.code() is status:
            return kind(details)
    place = f"{owner.name} at {owner.address}"
    if error.code() not in _SILENCE:
        return Failed(f"{place} could not take the call: {details}")
    if "certificate has expired" in details:
        return Refused(f"The certificate of {place} has expired. It must run `dpparty renew`.")
    if "CERTIFICATE_VERIFY_FAILED" in details:
        return Unreachable(
            f"The server at {owner.address} does not have the key of {owner.name}. "
            "Check the address."
        )
    never_connected = details.startswith("failed to connect")
    got_past_tls = never_connected and not re.search("(?i)handshake|refused|timed? ?out", details)
    if got_past_tls and _turns_us_away(home, owner):
        return Refused(
            f"{place} does not trust the key of {home.name}. Its steward must run `dpparty trust` "
            "on this home's identity.crt."
        )
    cause = details.rsplit(": ", 1)[-1] if never_connected else "the connection broke or timed out"
    return Unreachable(f"Cannot reach {place}: {cause}. Check that its node is running.")


def _turns_us_away(home: Home, owner: Party) -> bool:
    """Whether the owner proves its key and hangs up on ours, which gRPC reports like any outage."""
    host, port = Address.parse(owner.address)
    tls = ssl.create_default_context(cadata=owner.certificate)
    tls.load_cert_chain(home.path / TLS)
    tls.set_alpn_protocols(["h2"])
    try:
        with (
            socket.create_connection((host.strip("[]"), port), timeout=2) as plain,
            tls.wrap_socket(plain, server_hostname=identity.TLS_NAME) as secure,
        ):
            try:
                return not secure.recv(1)
            except (ssl.SSLError, ConnectionResetError):
                return True
    except OSError:
        return False
