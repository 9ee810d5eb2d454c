"""Reading the small text files that people write: studies, hierarchies and sources."""

import difflib
import tomllib
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Any

from dpparty.errors import InputError
from dpparty.study.limits import MAX_FILE_BYTES


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{path}: the file is larger than the limit, {MAX_FILE_BYTES >> 20} MB.")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8. Save it as UTF-8.") from None
    if "\0" in text:
        raise InputError(f"{path}: this is not UTF-8 text. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_toml(path: Path) -> dict[str, Any]:
    """Floats come back as `Decimal`, exactly as they were written."""
    text = read_text(path)
    try:
        return tomllib.loads(text, parse_float=Decimal)
    except ArithmeticError:
        raise InputError(f"{path}: a number's exponent is too large. Check for a typo.") from None
    except (ValueError, RecursionError) as error:
        hint = 'Text needs straight quotes, as in name = "adult".'
        if "'\\'" in str(error) or "hex value" in str(error):
            hint = "Write paths with / in place of \\."
        elif "twice" in str(error) or "overwrite" in str(error):
            hint = "Give each key once."
        elif "\xa0" in text:
            hint = "The file has no-break spaces; retype them as plain ones."
        raise InputError(f"{path}: this is not valid TOML: {error}. {hint}") from None


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or nothing."""
    folded = {name.casefold(): name for name in known}
    nearest = difflib.get_close_matches(word.casefold(), folded, n=1)
    return f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
