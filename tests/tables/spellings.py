"""Single values and the code each must get, in every engine. None marks a value that is refused."""

AGE = {
    "17": 0, "18": 1, " 18 ": 1, "\u00a018\t": 1, "18.0": 1, "17.999": 0, "+40": 2, "4e1": 2,
    "4.0E+01": 2, ".5": 0, "65.": 3, "-3": 0, "\u22123": 0, "0040": 2, "1 000": 3, "1,234.5": 3,
    "1,234,567": 3, "1e259": 3, "1e-259": 0, "": 4, "?": 4, " ? ": 4, "1,234": None, "1,5": None,
    "1e999": None, "1e-999": None, "9" * 400: None, "NaN": None, "inf": None, "0x10": None,
    "40 years": None, "4\n0": None, "٤٠": None, "-": None, ".": None, "1_0": None, "'); --": None,
}  # fmt: skip
SEEN = {
    "2020-03-03": 0, "2020-03-04": 1, "2020-3-4": 1, "2020/04/03": 2, "20200403": 2,
    "2020-04-02 23:59:59": 1, "2021-01-01T00:00:00Z": 3, "4 Mar 2020": 1, "03-APR-2020": 2,
    "April 3, 2020": 2, "2020-02-29": 0, "1900-01-01": 0, "?": 4, "2021-02-29": None,
    "2020-13-01": None, "2020-04-31": None, "0000-01-01": None, "03/04/2020": None,
    "25/12/2020": None, "43894": None, "soon": None, "99999999999-01-01": None,
}  # fmt: skip
WARD = {
    "None": 0, "NONE": 0, "NA": 1, "na ": 1, "007": 2, "7": 3, "7.0": 3, "3.00": 4,
    'SÜD, "ALT"': 5, 'Su\u0308d, "alt"': 5, "": 6,
    "07": None, "30": None, "null": None, "%": None, "\\": None,
}  # fmt: skip
DIAGNOSIS = {
    "250": 0, "250.00": 0, "2500": 0, "25": 4, "410.9": 1, "428": 2, "428.0": 2, "428.1": 4,
    "i50.1": 3, "Other": 4, "x" * 1000: 4, "x" * 1001: None, "?": 5,
    " " * 1000: 5,
}  # fmt: skip
GOOD_ROW = ["p", "0", "0", "2020-01-01", "None", "250", "home", ""]
CASES = [
    (j, text, code)
    for j, cases in {0: AGE, 2: SEEN, 3: WARD, 4: DIAGNOSIS}.items()
    for text, code in cases.items()
]


def rows_and_codes():
    """A row for each case, and the codes of those that are not refused."""
    rows = [[*GOOD_ROW[: j + 1], text, *GOOD_ROW[j + 2 :]] for j, text, _ in CASES]
    coded = [[code * (at == j) for at in range(6)] for j, _, code in CASES if code is not None]
    return rows, coded
