"""How numbers and dates are written, as patterns that every engine reads alike.

They hold no backslash class and no lazy match, on which RE2, PostgreSQL and Java disagree.
"""

import re
from dataclasses import dataclass
from typing import Literal, TypeAlias

DecimalMark: TypeAlias = Literal[".", ","] | None

PADDING = " \t\r\n\u00a0\u202f\ufeff"
MONTHS = "january february march april may june july august september october november december"
DECIMAL_HINT = 'Say which one the table uses in a source file: decimal = "," or decimal = ".".'
ISO_DATE = "%Y-%m-%d"
UNAMBIGUOUS_DATES = (ISO_DATE, "%Y%m%d", "%d %b %Y", "%b %d %Y")

_GROUPING = " '\u2019\u00a0\u202f"
_SIGNS = "-+\u2212"
# PostgreSQL raises on a number past a double's range; these bounds keep inside it.
_DIGITS = "[0-9]{1,40}"
_EXPONENT = "(?:[eE][-+]?0?(?:[0-9]{1,2}|1[0-9]{2}|2[0-5][0-9]))?"


def one_of(characters: str) -> str:
    """Only ASCII goes in the class: a database may take other characters for their bytes."""
    narrow = "".join(filter(str.isascii, characters))
    return f"(?:{'|'.join([f'[{narrow}]', *(c for c in characters if not c.isascii())])})"


def number_pattern(decimal: DecimalMark) -> str:
    """With no `decimal` setting the mark is a point, and `1,234` is no number: it is ambiguous."""
    mark = f"[{decimal or '.'}]"
    separators = _GROUPING + {None: "", ".": ",", ",": "."}[decimal]
    lead, group = "[1-9][0-9]{0,2}", "[0-9]{3}"
    forms = [
        f"(?:{_DIGITS}|{lead}(?:{one_of(separators)}{group}){{1,6}})(?:{mark}[0-9]{{0,40}})?",
        f"{mark}{_DIGITS}",
    ]
    if decimal is None:
        forms += [f"{lead}(?:,{group}){{2,6}}", f"{lead}(?:,{group}){{1,6}}[.]{_DIGITS}"]
    return f"^{one_of(_SIGNS)}?(?:{'|'.join(forms)}){_EXPONENT}$"


def number_rewrites(decimal: DecimalMark) -> list[tuple[str, str]]:
    """The (pattern, replacement) steps from a match of `number_pattern` to what a cast reads."""
    group = "." if decimal == "," else ","
    return [(one_of(group + _GROUPING), ""), ("\u2212", "-"), (",", ".")]


@dataclass(frozen=True)
class DatePattern:
    pattern: str
    """It matches lower-case text, with or without a time of day after the date."""
    fields: tuple[str, ...]
    """What each of its groups holds: Y, y, m, b or d."""


_MONTH_NAMES = "|".join(dict.fromkeys(m[:n] for m in MONTHS.split() for n in (9, 3))) + "|sept"
_DATE_FIELDS = {
    "Y": "[0-9]{4}",
    "y": "[0-9]{2}",
    "m": "[0-9]{W}",
    "d": "[0-9]{W}",
    "b": _MONTH_NAMES,
}
_IGNORED_FIELDS = (
    dict.fromkeys("HIMSf", "[0-9]+") | dict.fromkeys("aApZ", "[a-z]+") | {"z": "[-+z][0-9:]*"}
)
_TIME = "(?:(?:t|,? +)[0-9]{1,2}:[0-9]{2}[-+0-9:. a-z]*)?"


def date_pattern(date_format: str) -> DatePattern:
    """From a format as `strptime` takes it. Any of `-/., ` stands for any run of them."""
    width = "2" if re.search("%[Yymd]%[Yymd]", date_format) else "1,2"
    pattern, fields = "", []
    for field, separator, other in re.findall("%-?(.)|([-/., ]+)|(.)", date_format):
        field = field.replace("B", "b")
        if field in _DATE_FIELDS:
            pattern += f"({_DATE_FIELDS[field].replace('W', width)})"
            fields.append(field)
        elif field and field not in _IGNORED_FIELDS:
            raise ValueError(f"%{field} is not known; use %Y or %y, %m or %b, and %d")
        else:
            pattern += (
                "[-/., ]+" if separator else _IGNORED_FIELDS.get(field, re.escape(other.lower()))
            )
    if "".join(sorted(fields)).lower() not in ("ydm", "ybd", "dmy", "bdy", "ym", "yb", "my", "by"):
        raise ValueError('give the year, month and day once each, as in "%d/%m/%Y"')
    return DatePattern(f"^{pattern}{_TIME}$", tuple(fields))
