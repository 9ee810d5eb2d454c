"""Owners with different tuning would add shares that mean different things."""

import hashlib
from fractions import Fraction

from dpparty.protocol import topdown
from dpparty.protocol.request import SCORES, Request
from dpparty.service.calls import PROTOCOL_VERSION
from dpparty.study.columns import NumericColumn
from scripts.plain_model import NoPeer, PlainSelector
from tests.protocol.small import listed, snapshot_of, study_of


def test_the_public_decisions_change_only_with_the_protocol_version(monkeypatch):
    numbers = [NumericColumn(name=f"x{n}", low=0, high=90, points=range(90)) for n in range(8)]
    study = study_of(*numbers, listed("flat", "abcdefgh"), classes="ABC")
    snapshot = snapshot_of(study, [(n,) * 8 + (n % 9, n % 3) for n in range(90)])
    digest = hashlib.sha256()

    class Recorded(PlainSelector):
        def draw(self, scores, bound, plan):
            digest.update(repr(([each.tolist() for each in scores], bound, plan)).encode())
            return [len(each) * (len(each) % 7) // 7 for each in scores]

    for rows in (50, 200, 500, 2000, 4000, 6000, 9000, 20_000, 30_000, 70_000, 10**7):
        monkeypatch.setattr(topdown, "add_noise", lambda own, _, n=rows: own * 0 + [n, n // 9, 0])
        for score in SCORES:
            request = Request(Fraction(1), score)
            selection = topdown.select(study, request, snapshot, NoPeer(None), Recorded(None))
            digest.update(repr(selection.to_json()).encode())
    assert (PROTOCOL_VERSION, digest.hexdigest()[:16]) == (1, "47e4053e0fc2b436"), (
        "Nodes of the old and the new code cannot work together: raise PROTOCOL_VERSION."
    )
