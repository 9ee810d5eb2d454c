"""Signatures under a party's root key: ECDSA on P-256 with SHA-256, as `openssl dgst` checks it.

Certificates are PEM text everywhere. A party is its public key, named by `fingerprint`.
"""

import hashlib
import re

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from dpparty.errors import InputError

PrivateKey = ec.EllipticCurvePrivateKey


def new_key() -> PrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def sign(key: PrivateKey, data: bytes) -> bytes:
    """A DER signature. It is deterministic (RFC 6979), so signing again changes no file."""
    return key.sign(data, ec.ECDSA(hashes.SHA256(), deterministic_signing=True))


def verify(certificate: str, data: bytes, signature: bytes) -> bool:
    """Whether the certificate's key signed `data`. A signature outlives the certificate's dates."""
    try:
        _public_key(certificate).verify(signature, data, ec.ECDSA(hashes.SHA256()))
    except InvalidSignature:
        return False
    return True


def fingerprint(certificate: str) -> str:
    """SHA-256 of the public key's DER form, in 64 hexadecimal digits."""
    encoded = _public_key(certificate).public_bytes(
        serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    return hashlib.sha256(encoded).hexdigest()


def parse_fingerprint(text: str) -> str:
    """A fingerprint as people paste it: either letter case, with colons, spaces or `sha256:`."""
    digits = re.sub(r"[\s:]", "", text.lower()).removeprefix("sha256")
    if not re.fullmatch("[0-9a-f]{64}", digits):
        raise InputError(f"A fingerprint is 64 hexadecimal digits, not {text!r}.")
    return digits


def party_name(certificate: str) -> str:
    """The name that the party gave itself. Only its fingerprint proves who it is."""
    try:
        (name,) = load_certificate(certificate).subject.get_attributes_for_oid(
            x509.NameOID.COMMON_NAME
        )
    except ValueError:
        raise InputError("This is not a dpparty certificate.") from None
    return str(name.value)


def load_certificate(certificate: str) -> x509.Certificate:
    try:
        return x509.load_pem_x509_certificate(certificate.encode())
    except (ValueError, x509.InvalidVersion):
        raise InputError("This is not a certificate in PEM form.") from None


def _public_key(certificate: str) -> ec.EllipticCurvePublicKey:
    try:
        key = load_certificate(certificate).public_key()
    except (ValueError, UnsupportedAlgorithm):
        raise InputError("This is not a dpparty certificate.") from None
    if not (isinstance(key, ec.EllipticCurvePublicKey) and key.curve.name == "secp256r1"):
        raise InputError("This is not a dpparty certificate: its key is not on P-256.")
    return key
