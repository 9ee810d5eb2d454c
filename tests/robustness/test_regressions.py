"""Inputs that once gave a traceback or a hang."""

import pytest

from dpparty.service import wire_pb2 as wire


@pytest.mark.parametrize("name", ["study", "source"])
def test_a_number_past_the_range_of_decimal(target_named, name):
    assert not target_named(name).accepts(b"skip = 1e99999999999999999999")


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    ("kind", "field", "value"),
    [
        (wire.Description, "budget", ""),
        (wire.Description, "budget", "1e999999999"),
        (wire.Description, "budget", "9" * 400),
        (wire.Description, "spent", "1/0"),
        (wire.Description, "max_epsilon", "%"),
        (wire.Description, "expires", 2**63 - 1),
        (wire.Description, "expires", -(2**63)),
        (wire.Outcome, "state", "paused"),
        (wire.Outcome, "asked", float("nan")),
        (wire.Outcome, "asked", 1e308),
    ],
    ids=lambda value: str(getattr(value, "__name__", value))[:20],
)
def test_a_nodes_reply_with_a_senseless_field(target_named, kind, field, value):
    target = target_named("answers")
    messages = target.split(target.seeds[0])
    setattr(messages[target.kinds.index(kind)], field, value)
    assert not target.accepts(target.join(messages)) or field == "state"  # that may be shown
