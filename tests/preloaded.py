"""What the launcher's processes inherit: the slow imports, and one full-size Paillier key."""

import pandas  # noqa: F401
import pytest  # noqa: F401  (each process imports the main module again)

import dpparty.service.coordinator
import dpparty.service.server
import tests.launcher  # noqa: F401
from dpparty.crypto.paillier import PaillierKeys

_KEYS = PaillierKeys()
dpparty.service.node.PaillierKeys = lambda: _KEYS

import ibis.backends.duckdb  # noqa: E402, F401
import opendp.measurements  # noqa: E402, F401
