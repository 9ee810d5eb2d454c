from pathlib import Path

import pytest
from hypothesis import settings

from dpparty.crypto.paillier import PaillierKeys

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the public data sets in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def paillier_keys():
    """One full-size key pair for all tests, since making one takes most of a second."""
    return PaillierKeys()
