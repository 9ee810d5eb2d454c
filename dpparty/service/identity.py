"""A party's certificates: a long-lived root that peers pin, and a TLS certificate under it."""

import re
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization

from dpparty.crypto.signing import PrivateKey, load_certificate, new_key
from dpparty.errors import InputError

# Every node's TLS certificate has this name. The pinned root alone says who is speaking, so a
# node can move, or stand behind a proxy.
TLS_NAME = "dpparty"
ROOT_DAYS = 30 * 365
TLS_DAYS = 365
WARNING_DAYS = 30
_CLOCK_SKEW = timedelta(days=1)


def check_name(name: str) -> str:
    if not re.fullmatch(r"\w([\w .&'-]*[\w.])?", name) or len(name.encode()) > 64:
        raise InputError(
            f"{name!r} cannot name a party. Use up to 64 letters, digits, spaces and . _ - & '"
        )
    return name


def make_root(name: str, days: int = ROOT_DAYS) -> tuple[PrivateKey, str]:
    key = new_key()
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, check_name(name))])
    return key, _issue(subject, key, subject, key, days)


def make_tls_pem(root_key: PrivateKey, root: str, days: int = TLS_DAYS) -> str:
    """A new key and its certificate under the root, in one PEM text."""
    key = new_key()
    issuer = load_certificate(root).subject
    subject = x509.Name([x509.NameAttribute(x509.NameOID.ORGANIZATIONAL_UNIT_NAME, "TLS"), *issuer])
    return key_pem(key) + _issue(subject, key, issuer, root_key, days)


def key_pem(key: PrivateKey) -> str:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    ).decode()


def certificate_pem(certificate: x509.Certificate) -> str:
    return certificate.public_bytes(serialization.Encoding.PEM).decode()


def now() -> datetime:
    return datetime.now(UTC)


def expiry(certificate: str) -> datetime:
    return load_certificate(certificate).not_valid_after_utc


def days_left(certificate: str) -> float:
    return (expiry(certificate) - now()) / timedelta(days=1)


def is_issued_by(certificate: str, root: str) -> bool:
    """By the signature: any trusted party can write another's name in a certificate."""
    try:
        load_certificate(certificate).verify_directly_issued_by(load_certificate(root))
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return False
    return True


def _issue(
    subject: x509.Name, key: PrivateKey, issuer: x509.Name, issuer_key: PrivateKey, days: int
) -> str:
    is_root = key is issuer_key
    end = now() + timedelta(days=days)
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=is_root,
        crl_sign=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    authority = x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key())
    certificate = (
        x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(min(now(), end) - _CLOCK_SKEW)
        .not_valid_after(end)
        .add_extension(x509.BasicConstraints(is_root, 0 if is_root else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(TLS_NAME)]), critical=False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(authority, critical=False)
        .sign(issuer_key, hashes.SHA256())
    )
    return certificate_pem(certificate)
