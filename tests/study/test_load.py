import json
import re
from pathlib import Path

import pytest

from dpparty.errors import InputError
from dpparty.study import limits
from dpparty.study.load import load_study
from dpparty.study.model import Study

TOP = 'name = "s"\ntarget = "y"\nmissing = ["?"]\n'
PERSON = "[person]\none_row_each = true\n"
TARGET = '[columns.y]\nvalues = ["no", "yes"]\n'
JOBS = "Janitor;Blue;*\nMover;Blue;*\nLawyer;White;*\nDoctor, MD;White;*\n"


@pytest.fixture
def load(tmp_path):
    def load(column="range = [0, 9]", top=TOP, person=PERSON, target=TARGET, hierarchy=JOBS):
        (tmp_path / "h.csv").write_bytes(hierarchy.encode())
        text = f"{top}{person}[columns.x]\n{column}\n{target}"
        (tmp_path / "study.toml").write_bytes(text.encode())
        return load_study(tmp_path / "study.toml")

    return load


@pytest.mark.parametrize("example", ["adult", "bank"])
def test_the_examples_load_and_survive_json(example):
    study = load_study(Path(__file__).parents[2] / "examples" / example / "study.toml")
    assert len(study.columns) == {"adult": 14, "bank": 16}[example]
    copy = Study.from_json(json.loads(json.dumps(study.to_json())))
    assert (copy, copy.digest) == (study, study.digest)


def test_the_digest_follows_meaning_and_not_bytes(load):
    digest = load().digest
    retyped = '\ufeff# ours\r\ntarget = "y"\r\nmissing = ["?", "?", ""]\r\nname = " s "\r\n'
    assert load("range = [0.0, 9e0]  # years", top=retyped).digest == digest
    assert load(person=PERSON + "at_both_owners = true\n").digest == digest
    assert load('values = ["e\u0301", 1]').digest == load('values = ["\u00e9", "1"]').digest
    others = [
        load("range = [0, 10]"),
        load("range = [0, 9]\nmissing = false"),
        load(person=PERSON + "at_both_owners = false\n"),
        load(target=TARGET.replace("yes", "maybe")),
    ]
    assert len({digest, *(other.digest for other in others)}) == 5


def test_a_persons_rows(load):
    assert load().person.rows == 2
    visits = '[person]\nid = "patient"\nmax_rows = 3\n'
    assert load(person=visits).person.rows == 6
    assert load(person=visits + "at_both_owners = false\n").person.rows == 3


def test_a_draft_is_marked(load):
    assert load().reviewed
    assert not load(top=TOP + "reviewed = false\n").reviewed


def test_missing_spellings(load):
    def column(keys):
        return load(f'values = ["None", "NA", "007"]\n{keys}').columns[0]

    assert (column("").missing, column("").bins, column("").size) == (("?",), 3, 4)
    assert column('missing = ["n/a", -1]').missing == ("-1", "n/a")
    assert not column("missing = false").has_missing
    assert column("").names == ("None", "NA", "007")
    assert not load().target.has_missing


def test_unquoted_values_read_as_a_table_spells_them(load):
    assert load("values = [1, 2.5, true]").columns[0].names == ("1", "2.5", "true")


def test_dates(load):
    (column,) = load('range = [2020-01-01, "2021-12-31"]\nsplits = [2021-01-01]').columns
    assert (column.kind, column.points) == ("date", (18628,))
    assert column.label(0b10) == "[2021-01-01,inf)"


def test_nested_groups_patterns_and_other(load):
    groups = 'groups = {Sugar = ["250*"], Heart = {Acute = ["4*", "410*"], Slow = "428"}}'
    (column,) = load(f'{groups}\nother = "Other"').columns
    assert column.names == ("250*", "4*", "410*", "428", "Other")
    assert column.prefixes == (("250", 0), ("410", 2), ("4", 1))
    assert (dict(column.exact)["428"], column.other_code) == (3, 4)
    (children, _) = column.splits(column.root)
    assert list(map(column.label, children)) == ["{Sugar}", "{Heart}", "{Other}|(missing)"]


def test_a_star_is_a_pattern_only_in_groups(load):
    assert load('values = ["A*", "A"]').columns[0].prefixes == ()


def test_a_targets_top_groups_or_intervals_are_its_classes(load):
    study = load(target='[columns.y]\ngroups = {Back = ["<30", ">30"], Not = ["NO"]}')
    assert study.classes == ("Back", "Not")
    assert study.target.exact == (("<30", 0), (">30", 0), ("NO", 1))
    study = load(target="[columns.y]\nrange = [0, 99]\nsplits = [50]")
    assert study.classes == ("(-inf,50)", "[50,inf)")


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + JOBS.replace("\n", "\r\n"),
        JOBS.replace("\n", "\r"),
        "Jobs, 2024;;\nFrom: HR;;\n;;\n" + JOBS,
        "".join(f";{line}\n" for line in JOBS.splitlines()),
        JOBS.replace(";", "\t"),
        JOBS.replace(";", " ; ").rstrip(),
        JOBS.replace("Doctor, MD", '"Doctor, MD"').replace(";", ","),
        "sep=;\n\n" + JOBS.replace("\n", ";;\n;;;;\n"),
        JOBS.replace("Mover;Blue", "Mover;BLUE") + "Janitor;Blue;*\n",
    ],
)
def test_a_hierarchy_as_people_save_it(load, saved):
    column = 'hierarchy = "h.csv"'
    clean = load(column)
    assert clean.columns[0].groups == (("*", 0, 4), ("Blue", 0, 2), ("White", 2, 4))
    assert load(column, hierarchy=saved) == clean


def test_every_arx_hierarchy_loads(load, shared_data):
    files = list((shared_data / "arx").glob("*hierarchy*"))
    assert files
    for file in files:
        (column,) = load(f"hierarchy = '{file}'").columns
        lines = file.read_text().splitlines()
        assert set(column.names) == {line.split(";")[0] for line in lines if line}


@pytest.mark.parametrize(
    ("hierarchy", "message"),
    [
        ("", "h.csv: the hierarchy is empty"),
        ("a\nb\n", "needs a value and then its groups"),
        (JOBS + "Cook;*\n", "h.csv, line 5: most lines have 3 levels"),
        (JOBS + "Cook;Blue;All\n", "line 5: this line ends in 'All'"),
        (JOBS + "Cook;;*\n", "line 5: level 2 is empty"),
        (JOBS + "Mover;White;*\n", "line 5: 'Mover' is under 'White' here, but under 'Blue' on"),
        ("a;G;P;*\nb;G;Q;*\n", "line 2: 'G' is under 'Q'"),
        ("value;group;root\n" + JOBS, "a title or a header"),
        (JOBS + "?;White;*\n", "both listed and a spelling of missing"),
        ("a\0;\0*\0", "Save it as UTF-8"),
        ("a;" * 40 + "*", "the limit is 32"),
    ],
)
def test_a_broken_hierarchy_names_its_place_and_cause(load, hierarchy, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load('hierarchy = "h.csv"', hierarchy=hierarchy)


def values(count):
    return f"values = {list(range(count))}"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"column": "rnage = [0, 9]"}, "columns.x.rnage: unknown key. Did you mean 'range'?"),
        ({"column": ""}, "columns.x: give one of"),
        ({"column": "range = [0, 9]\nvalues = [1]"}, "not range and values"),
        ({"column": "range = [9, 0]"}, "from the lower end"),
        ({"column": "range = [0, 1,000]"}, "not valid TOML"),
        ({"column": "range = [0, 1,500]"}, "two ends"),
        ({"column": "range = [0, 1e99999999999999999999]"}, "exponent is too large"),
        ({"column": "range = [0, inf]"}, "finite"),
        ({"column": "range = [0, 1e999999999]"}, "finite"),
        ({"column": "range = [0, 2020-01-01]"}, "all numbers or all dates"),
        ({"column": 'range = ["03/04/2020", 9]'}, "a date such as 2020-12-31"),
        ({"column": "range = [0, 9]\nsplits = [10]"}, "inside the range"),
        ({"column": "range = [0, 9]\nother = 'O'"}, "`other` goes with"),
        ({"column": "values = []"}, "at least one value"),
        ({"column": "values = 'a, b'"}, "valid list"),
        ({"column": "values = ['a', ' a']"}, "'a' is listed twice"),
        ({"column": "values = ['a', '']"}, "always means missing"),
        ({"column": "values = [“a”]"}, "straight quotes"),
        ({"column": "values = ['a']\nmissing = false"}, "at least two values"),
        ({"column": "values = [1, 2]\nordered = 'yes'"}, "true or false"),
        ({"column": "groups = {G = ['*1']}"}, "may only end a pattern"),
        ({"column": "groups = {G = []}"}, "at least one value"),
        ({"column": "hierarchy = 'absent.csv'"}, "absent.csv: No such file"),
        ({"column": 'hierarchy = "C:\\data\\h.csv"'}, "Write paths with /"),
        ({"column": "range = [0, 9]\n[columns.X]\nrange = [0, 9]"}, "the same name"),
        ({"column": "range = [0, 9]\n[columns.estimate]\nrange = [0, 9]"}, "its own column"),
        ({"column": values(limits.MAX_VALUES + 1)}, "at most 20,000 values"),
        ({"column": f"values = ['a', '{'b' * 1001}']"}, "at most 1,000 characters"),
        ({"target": "[columns.y]\n" + values(101)}, "2 to 100 classes"),
        ({"target": "[columns.y]\n" + values(1)}, "2 to 100 classes"),
        ({"target": "[columns.y]\nrange = [0, 9]"}, "needs `splits`"),
        ({"target": TARGET.replace(".y", ".Y")}, "Did you mean 'Y'?"),
        (
            {"target": "".join(f"[columns.y{n or ''}]\n{values(2)}\n" for n in range(501))},
            "500 col",
        ),
        ({"top": TOP.replace('"s"', '"../s"')}, "name: "),
        ({"person": ""}, "person: this is required"),
        ({"person": "[person]\n"}, "say whom a row is about"),
        ({"person": "[person]\nid = 'p'\n"}, "max_rows = N"),
        ({"person": "[person]\nid = 'p'\nmax_rows = 0\n"}, "person.max_rows"),
        ({"person": "[person]\nid = 'x'\nmax_rows = 2\n"}, "never published"),
        ({"person": PERSON + "id = 'p'\n"}, "not both"),
        ({"person": PERSON + "reviewed = true\n"}, "belongs at the top"),
    ],
)
def test_a_bad_study_names_its_place_and_cause(load, change, message):
    with pytest.raises(InputError, match=f"study.toml: .*{re.escape(message)}"):
        load(**change)


@pytest.mark.parametrize("damage", [{"points": [2, 1]}, {"kind": "date", "high": 1e18}, {"x": 1}])
def test_a_damaged_stored_study_is_refused(load, damage):
    stored = load().to_json()
    stored["columns"][0] |= damage
    with pytest.raises(InputError, match="damaged"):
        Study.from_json(stored)
