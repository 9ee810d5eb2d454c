"""The built-in example: which of two hospitals' made-up patients come back within 30 days?"""

import csv
import io
import math
import random
from pathlib import Path

from dpparty.errors import InputError

STUDY_FILE = "study.toml"
TEST_FILE = "test.csv"
HOSPITALS = ("hospital-a", "hospital-b")

_STUDY = """\
name = "readmission"
target = "readmitted"

[person]
one_row_each = true
at_both_owners = true

[columns.age]
range = [18, 100]

[columns.sex]
values = ["Female", "Male"]

[columns.diagnosis]
other = "Other"

[columns.diagnosis.groups]
Heart = ["I21*", "I48*", "I50*"]
Lungs = ["J18*", "J44*"]
Diabetes = ["E10*", "E11*"]
Injury = ["S*"]

[columns.admission]
values = ["Planned", "Urgent", "Emergency"]
ordered = true

[columns.days_in_hospital]
range = [1, 30]
splits = [2, 3, 5, 7, 10, 14]

[columns.earlier_stays]
range = [0, 10]
splits = [1, 2, 3, 4, 6]

[columns.readmitted]
values = ["No", "Yes"]
"""
_HEADER = (
    "age",
    "sex",
    "diagnosis",
    "admission",
    "days_in_hospital",
    "earlier_stays",
    "readmitted",
)
# What each adds to the log-odds of coming back.
_DIAGNOSES = {
    **{"I21.0": 0.7, "I48.0": 0.5, "I50.9": 1.9, "J18.9": 0.4, "J44.1": 1.6},
    **{"E10.9": 0.5, "E11.9": 0.6, "S72.0": -0.9, "S06.0": -1.1, "K35.8": -1.3},
}
_ADMISSIONS = {"Planned": -0.9, "Urgent": 0.1, "Emergency": 0.7}


def write_example(folder: Path) -> None:
    """The study, each hospital's table and patients to test on. They are the same every time."""
    files = {
        STUDY_FILE: _STUDY,
        f"{HOSPITALS[0]}.csv": _table(seed=1, patients=16_000, mean_age=66),
        f"{HOSPITALS[1]}.csv": _table(seed=2, patients=12_000, mean_age=54),
        TEST_FILE: _table(seed=3, patients=5_000, mean_age=61),
    }
    for name, text in files.items():
        if (folder / name).exists() and (folder / name).read_bytes() != text.encode():
            raise InputError(f"{folder / name} exists, and is not overwritten. Use another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_bytes(text.encode())


def _table(seed: int, patients: int, mean_age: int) -> str:
    chance = random.Random(seed)  # for made-up rows only; nothing secret comes from here
    diagnoses, admissions = list(_DIAGNOSES), list(_ADMISSIONS)
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(_HEADER)
    for _ in range(patients):
        age = min(max(round(chance.gauss(mean_age, 17)), 18), 100)
        diagnosis, admission = chance.choice(diagnoses), chance.choice(admissions)
        days = min(1 + int(chance.expovariate(1 / 4)), 30)
        stays = min(int(chance.expovariate(45 / age)), 10)
        log_odds = -2.3 + 0.04 * (age - 60) + 0.08 * days + 0.8 * min(stays, 4)
        log_odds += _DIAGNOSES[diagnosis] + _ADMISSIONS[admission]
        readmitted = "Yes" if chance.random() < 1 / (1 + math.exp(-log_odds)) else "No"
        sex = chance.choice(("Female", "Male"))
        table.writerow((age, sex, diagnosis, admission, days, stays, readmitted))
    return text.getvalue()
