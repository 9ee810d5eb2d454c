import shutil
import subprocess

import pytest

from dpparty.crypto import signing
from dpparty.errors import InputError
from dpparty.service.identity import make_root


def test_a_signature_holds_for_one_key_and_one_text():
    (key, certificate), (_, other) = make_root("a"), make_root("a")
    signature = signing.sign(key, b"text")
    assert signing.verify(certificate, b"text", signature)
    assert signing.sign(key, b"text") == signature
    assert not signing.verify(certificate, b"text ", signature)
    assert not signing.verify(other, b"text", signature)
    assert not signing.verify(certificate, b"text", b"")
    assert signing.fingerprint(certificate) != signing.fingerprint(other)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs the openssl command")
def test_openssl_agrees(tmp_path):
    def openssl(command, data):
        return subprocess.check_output(["openssl", *command.split()], input=data, cwd=tmp_path)

    key, certificate = make_root("a")
    public_key = openssl("x509 -pubkey -noout", certificate.encode())
    digest = openssl("dgst -sha256 -r", openssl("pkey -pubin -outform DER", public_key))
    assert signing.fingerprint(certificate) == digest.split()[0].decode()
    (tmp_path / "key").write_bytes(public_key)
    (tmp_path / "signature").write_bytes(signing.sign(key, b"text"))
    assert b"OK" in openssl("dgst -sha256 -verify key -signature signature", b"text")


def test_fingerprints_as_people_paste_them():
    assert signing.parse_fingerprint(" SHA256:" + ":".join(["AB"] * 32)) == "ab" * 32
    with pytest.raises(InputError, match="64 hexadecimal"):
        signing.parse_fingerprint("ab" * 31)
