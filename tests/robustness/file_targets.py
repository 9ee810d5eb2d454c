"""The parsers of files: a study, a hierarchy, a source file and a release folder."""

import json
import re
import tomllib
from contextlib import suppress
from fractions import Fraction
from unittest.mock import patch

import numpy as np

from dpparty.crypto import signing
from dpparty.errors import InputError
from dpparty.protocol.request import Request
from dpparty.protocol.selection import Selection
from dpparty.release import contents, csv_files, signatures
from dpparty.release.analyst import Release
from dpparty.release.names import COUNTS, LABELS
from dpparty.release.report import render_report
from dpparty.service.identity import make_root
from dpparty.study import load
from dpparty.study.cut import Cut
from dpparty.study.hierarchy import read_hierarchy
from dpparty.study.model import Study
from dpparty.tables.formats import date_pattern
from dpparty.tables.source import Origin, Source
from tests import releases
from tests.robustness.mutations import JSON_VALUES, TEXTS, TOML_VALUES, mutate_tree, to_toml
from tests.robustness.target import Target, fixed_key

JOBS = b"Lawyer;Office;*\nClerk;Office;*\nWelder;Trade;*\nBaker;Trade;*\nNone;None;*\n"
VISITS = """
name = "visits"
target = "stay"
person = { id = "patient", max_rows = 3 }
columns.job = { hierarchy = "jobs.csv", other = "Other", missing = ["n/a"] }
columns.grade = { values = [1, 2, "3a"], ordered = true }
columns.stay = { range = [0, 30], splits = [2, 7] }
"""
GROUPED = """
name = "grouped"
target = "risk"
reviewed = false
person = { one_row_each = true }
columns.cost = { range = [-0.5, 1e6] }
columns.seen = { range = [2020-01-01, 2020-03-01] }
columns.code = { groups = { A = { B = ["1*", "2"], C = ["3"] }, D = ["4"] } }
columns.risk = { groups = { low = ["a", "b"], high = ["c*"] }, other = "low" }
"""


class TomlTarget(Target):
    def restructure(self, data, random):
        tree, donor = (tomllib.loads(text.decode()) for text in (data, random.choice(self.seeds)))
        return to_toml(mutate_tree(tree, random, TOML_VALUES, [donor])).encode()


class StudyFile(TomlTarget):
    def __init__(self, folder, keys):
        super().__init__(folder, keys)
        self.seeds = [text.encode() for text in (releases.CLINIC, VISITS, GROUPED)]
        (folder / "jobs.csv").write_bytes(JOBS)

    def parse(self, data):
        (self.folder / "study.toml").write_bytes(data)
        with patch.object(load, "read_hierarchy", self._read_hierarchy):
            use_study(load.load_study(self.folder / "study.toml"))

    def _read_hierarchy(self, path):
        if path.parent != self.folder:
            raise InputError("A fuzzed study may read only its own folder.")
        return read_hierarchy(path)


def use_study(study):
    assert Study.from_json(json.loads(json.dumps(study.to_json()))).digest == study.digest
    csv_files.write_labels(study, Cut.root(study))
    for column in study.columns:
        nodes = [column.root]
        for node in nodes:
            for children in column.splits(node)[:1] if len(nodes) < 12 else ():
                assert sum(children) == node
                assert len(set(map(column.label, children))) == len(children), "labels collide"
                nodes += children


class HierarchyFile(Target):
    def __init__(self, folder, keys):
        super().__init__(folder, keys)
        excel = '\ufeffsep=,\r\n"a,1",x,All\r\nb,x,All,,\r\n\r\nc,"y ""z""",All\r\n'
        self.seeds = [JOBS, excel.encode(), b"1\t1-2\tlow\t*\n2\t1-2\tlow\t*\n3\t3\tlow\t*\n"]
        (folder / "study.toml").write_text(VISITS)

    def restructure(self, data, random):
        pieces = re.split(r"([;,\t\r\n])", data.decode())
        old = random.choice(pieces)
        new = random.choice(random.choice((TEXTS, pieces, ["Other", "n/a", '"', ";"])))
        share = random.choice((0.3, 1))
        return "".join(new if p == old and random.random() < share else p for p in pieces).encode()

    def parse(self, data):
        (self.folder / "jobs.csv").write_bytes(data)
        use_study(load.load_study(self.folder / "study.toml"))


class SourceFile(TomlTarget):
    """Only the settings are read. The file or database that they name is never opened."""

    seeds = (
        b'path = "a.csv"\nencoding = "cp1252"\nheader = ["a", 1]\nskip = 2\ndelimiter = "tab"\n'
        b'decimal = ","\n[columns.sex]\nfrom = "Sex"\nmap = { F = "Female", 1 = 2, U = "" }\n',
        b'path = "a.xlsx"\nsheet = 2024\ndate_format = "%d/%m/%Y %H:%M"\n',
        b'url_env = "URL"\ntable = "visits"\n[columns.seen]\ndate_format = "%b %-d, %y"\n',
    )

    def parse(self, data):
        (self.folder / "source.toml").write_bytes(data)
        source = Origin.of(self.folder / "source.toml").source
        stored = source.model_dump_json(by_alias=True, exclude_unset=True)
        assert Source.model_validate_json(stored) == source
        for name in ("", *source.columns):
            if date_format := source.date_format_of(name):
                re.compile(date_pattern(date_format).pattern)


class ReleaseFolder(Target):
    """An input is the signed files, joined. Anyone can make two keys and sign what they like."""

    JOINT = b"\n--- next file ---\n"

    def __init__(self, folder, keys):
        super().__init__(folder, keys)
        self.signers = {}
        for number in (1, 2):
            with fixed_key(number):
                key, certificate = make_root(f"owner {number}")
            self.signers[certificate] = key
        (folder / "jobs.csv").write_bytes(JOBS)
        self.seeds = [
            self._seed(releases.CLINIC, releases.CLINIC_SPLITS[:3]),
            self._seed(releases.CLINIC, [(2, 0, 0), (3, 0, 0)]),
            self._seed(VISITS, [(0, 0, 0)]),
        ]

    def _seed(self, text, splits):
        study = releases.study_from(text, self.folder)
        selection = releases.select(study, splits)
        noisy = np.arange(selection.cut.cells * study.target.size).reshape(-1, study.target.size)
        files = contents.assemble(
            study, Request(Fraction(1)), selection, 7 * noisy - 9, "r", list(self.signers), False
        )
        return self.seal(self.join({**files, signatures.SIGNATURES: b""}))

    def split(self, data):
        return dict(zip(contents.SIGNED_FILES, data.split(self.JOINT), strict=False))

    def join(self, files):
        return self.JOINT.join(files[name] for name in contents.SIGNED_FILES)

    def restructure(self, data, random):
        files = self.split(data)
        manifest = json.loads(files[signatures.MANIFEST])
        part = random.choice(("study", "study", "selection", "selection", "top", "counts"))
        if part == "counts":
            number = random.choice((b"0", b"1", b"9" * 13, b"-" + b"9" * 13, b"9" * 19))
            place = random.choice((rb"-?\d+(?=,\d+\n)", rb"\d+(?=\n)"))
            files[COUNTS] = re.sub(place, number, files[COUNTS], count=random.randrange(3))
        elif part == "top":
            manifest[random.choice(list(manifest))] = random.choice(JSON_VALUES)
        else:
            mutate_tree(manifest[part], random, JSON_VALUES)
            with suppress(Exception):  # `parse` meets the same trouble, and judges it
                files[COUNTS] = _matching_counts(manifest)
        return self.join({**files, signatures.MANIFEST: json.dumps(manifest).encode()})

    def seal(self, data):
        files = self.split(data)
        manifest = json.loads(files[signatures.MANIFEST])
        manifest["files"] = {name: signatures.digest(files[name]) for name in (COUNTS, LABELS)}
        files[signatures.MANIFEST] = signed = json.dumps(manifest).encode()
        files[signatures.SIGNATURES] = signatures.write_signatures(
            {signing.fingerprint(c): signing.sign(key, signed) for c, key in self.signers.items()}
        )
        return self.join(files)

    def parse(self, data):
        files = self.split(data)
        for name in contents.SIGNED_FILES:
            (self.folder / name).unlink(missing_ok=True)
            if name in files:
                (self.folder / name).write_bytes(files[name])
        release = Release.load(self.folder)
        release.summary().encode()
        json.dumps(release.to_json(), allow_nan=False)
        render_report(release).encode()
        release.count()
        release.classifier()
        assert len(release.table) == release.noisy.size


def _matching_counts(manifest):
    study, selection = (
        Study.from_json(manifest["study"]),
        Selection.from_json(manifest["selection"]),
    )
    contents._check_cut(study, selection)
    counts = np.arange(selection.cut.cells * study.target.size)
    return csv_files.write_counts(study, selection.cut, counts, counts)
