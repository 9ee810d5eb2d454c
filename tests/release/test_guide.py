"""docs/using-a-release.md, run as written."""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

GUIDE = (Path(__file__).parents[2] / "docs" / "using-a-release.md").read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_examples_run(tmp_path):
    def run(language, *program):
        code = "\n".join(re.findall(f"```{language}\n(.*?)```", GUIDE, re.DOTALL))
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"PATH": path}
        return subprocess.check_output(
            program, input=code, text=True, cwd=tmp_path, env=environment
        )

    assert "Majority class" in run("sh", "sh", "-e")
    assert float(run("python", sys.executable).split()[-1]) > 0.7
    if shutil.which("R"):
        assert "Coefficients" in run("r", "R", "--no-echo", "--no-save")


def test_openssl_checks_the_signatures(folder):
    openssl = shutil.which("openssl") or pytest.skip("needs openssl")
    certificates = json.loads((folder / "release.json").read_bytes())["certificates"]
    signatures = json.loads((folder / "signatures.json").read_bytes())["signatures"]
    for certificate, signature in zip(certificates, signatures.values(), strict=True):
        key = subprocess.check_output(
            [openssl, "x509", "-pubkey", "-noout"], input=certificate.encode()
        )
        (folder / "key").write_bytes(key)
        (folder / "signature").write_bytes(base64.b64decode(signature))
        check = ["dgst", "-sha256", "-verify", "key", "-signature", "signature", "release.json"]
        assert subprocess.check_output([openssl, *check], cwd=folder) == b"Verified OK\n"
