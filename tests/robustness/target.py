"""What the fuzzer and the quick tests need to know of a parser."""

import warnings
from contextlib import suppress
from unittest.mock import patch

from cryptography.hazmat.primitives.asymmetric import ec
from google.protobuf.message import DecodeError

from dpparty.errors import DppartyError
from dpparty.service import identity
from dpparty.service.ledger import LedgerError
from tests.robustness.mutations import mutate_bytes

# What `restructure` and `seal` raise on bytes that are too far gone for them.
_SHAPELESS = (ValueError, LookupError, TypeError, ArithmeticError, RecursionError, DecodeError)


class Target:
    seeds: list[bytes]
    """Good inputs."""

    def __init__(self, folder, keys):
        self.folder, self.keys = folder, keys

    def parse(self, data):
        """Give `data` to the product, and use what comes of it."""
        raise NotImplementedError

    def restructure(self, data, random):
        return mutate_bytes(data, random)

    def seal(self, data):
        """Put right the hashes and signatures, as a party that holds the keys could."""
        return data

    def accepts(self, data):
        """False for a refusal with one of the product's messages. Any exception is a fault."""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", RuntimeWarning)  # such as NumPy's overflows
                self.parse(data)
        except DppartyError as refusal:
            if isinstance(refusal, LedgerError) or not str(refusal):
                raise
            return False
        return True

    def mutate(self, data, random, change_bytes=mutate_bytes):
        changed = None
        if random.random() < 0.7:
            with suppress(*_SHAPELESS):
                changed = self.restructure(data, random)
        changed = change_bytes(data, random) if changed is None else changed
        if random.random() < 0.9:
            with suppress(*_SHAPELESS):
                return self.seal(changed)
        return changed


def fixed_key(number):
    """While this holds, a new root has the same key in every run, so a saved input stays signed."""
    return patch.object(identity, "new_key", lambda: ec.derive_private_key(number, ec.SECP256R1()))
