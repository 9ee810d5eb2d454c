from functools import cache

import pytest

from tests.robustness.targets import TARGETS


@pytest.fixture(scope="session")
def target_named(tmp_path_factory, paillier_keys):
    return cache(lambda name: TARGETS[name](tmp_path_factory.mktemp(name), paillier_keys))
