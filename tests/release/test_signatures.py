"""A folder may come from anyone: changed after signing, or signed nonsense."""

import json
import os
import random

import pytest

from dpparty.crypto.signing import fingerprint
from dpparty.errors import DppartyError, InputError
from dpparty.release.analyst import Release
from dpparty.release.files import MAX_BYTES
from dpparty.release.signatures import VerificationError, digest
from tests.releases import owner, publish, sign

NORTH, SOUTH = (fingerprint(owner(name)[1]) for name in ("north", "south"))


def signed_again(release, manifest, counts=None):
    counts = release.files["release.csv"] if counts is None else counts
    if isinstance(manifest.get("files"), dict):
        manifest["files"]["release.csv"] = digest(counts)
    changed = {"release.json": json.dumps(manifest).encode(), "release.csv": counts}
    return sign({**release.files, **changed})


def manifest_with(release, path, value):
    manifest = place = json.loads(release.files["release.json"])
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = value
    return manifest


def paths(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 2)):
            yield (*path, key)
            yield from paths(value[key], (*path, key))


@pytest.mark.parametrize("name", ["release.csv", "labels.csv", "release.json", "signatures.json"])
def test_any_change_to_a_signed_file_is_caught(release, name):
    data = release.files[name]
    flipped = [
        data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]
        for at in random.Random(0).sample(range(len(data)), 60)
    ]
    for changed in (*flipped, data + b"\n", data[:-1], b"", data.replace(b"\n", b"\r\n")):
        with pytest.raises(DppartyError):
            Release.from_files({**release.files, name: changed}, [NORTH, SOUTH])


def test_signers_are_checked_only_by_their_fingerprints(release):
    for given in ([], [NORTH], [NORTH, NORTH.upper()], [SOUTH, NORTH]):
        signers = Release.from_files(release.files, given).signers
        assert {s.fingerprint for s in signers if s.checked} == {text.lower() for text in given}


def test_one_owner_cannot_sign_for_both(clinic, release):
    forged = publish(clinic, release.selection, release.noisy + 1, names=("north", "accomplice"))
    with pytest.raises(VerificationError, match=f"not signed by {SOUTH}"):
        Release.from_files(forged.files, [NORTH, SOUTH])
    with pytest.raises(VerificationError, match="each of two owners"):
        publish(clinic, release.selection, names=("north", "north"))
    with pytest.raises(VerificationError, match="each of two owners"):
        sign(release.files, ["north"])


def test_signatures_of_another_release_do_not_fit(clinic, release):
    other = publish(clinic, release.selection, release_id="r2")
    with pytest.raises(VerificationError, match="does not match"):
        Release.from_files({**release.files, "signatures.json": other.files["signatures.json"]})


@pytest.mark.parametrize("name", ["release.json", "signatures.json"])
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'{"format_version": 2, "all": "new"}', "newer.*Upgrade"),
        (b"[" * 50_000, "damaged"),
        (b'{"format_version": ' + b"9" * 9000 + b"}", "damaged"),
        (b"\xff\xfe", "damaged"),
        (b"[]", "damaged"),
        (b'{"format_version": 1}', "damaged"),
    ],
    ids=range(6),
)
def test_broken_or_newer_json_is_named(folder, name, data, message):
    (folder / name).write_bytes(data)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        Release.load(folder)


@pytest.mark.parametrize("name", MAX_BYTES)
def test_huge_absent_and_endless_files_are_refused_unread(folder, name):
    os.truncate(folder / name, MAX_BYTES[name] + 1)
    with pytest.raises(InputError, match=f"{name} is over the limit"):
        Release.load(folder)
    (folder / name).unlink()
    os.mkfifo(folder / name)
    with pytest.raises(InputError, match=f"has no {name}"):
        Release.load(folder)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("epsilon_exact",), "1/2"),
        (("epsilon_exact",), "1e999999999"),
        (("selection", "counts_epsilon"), "1e999999999"),
        (("selection", "counts_epsilon"), "0"),
        (("selection", "rows_per_person"), 2),
        (("selection", "cut", 1), ["0x3"]),
        (("selection", "steps", 1, "splits", 0, "children"), ["0x4", "-0x1"]),
        (("selection", "steps", 1, "splits", 0, "children"), ["0x1", "0x1", "0x1"]),
        (("selection", "steps", 1, "splits", 0, "column"), 99),
    ],
)
@pytest.mark.timeout(20, method="thread")
def test_signed_contradictions_are_refused(release, path, value):
    with pytest.raises(InputError, match=r"release\.json"):
        Release.from_files(signed_again(release, manifest_with(release, path, value)))


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data[1:],
        lambda data: data + data,
        lambda data: data[: data.rindex(b"\n") - 40],
        lambda data: data.replace(b"{Male}", b"{Mole}"),
        lambda data: data[:-1] + b"9" * 30 + b"\n",
    ],
)
def test_a_signed_table_must_have_the_cuts_rows(release, change):
    manifest = json.loads(release.files["release.json"])
    with pytest.raises(InputError, match=r"release\.csv"):
        Release.from_files(signed_again(release, manifest, change(release.files["release.csv"])))


@pytest.mark.parametrize("sample", [150, pytest.param(None, marks=pytest.mark.slow)])
def test_signed_nonsense_is_refused_or_works(release, sample):
    from dpparty.release.report import render_report

    junk = [None, -1, 0, 10**30, 1e308, True, "", "x", "\ud800", "0x0", "1/0", [], [[]], {}]
    cases = [(p, v) for p in paths(json.loads(release.files["release.json"])) for v in junk]
    refused = 0
    for path, value in random.Random(0).sample(cases, sample or len(cases)):
        try:
            loaded = Release.from_files(signed_again(release, manifest_with(release, path, value)))
        except DppartyError:
            refused += 1
        else:
            assert render_report(loaded).encode() and loaded.summary() and loaded.count()
    assert refused > (sample or len(cases)) / 2
