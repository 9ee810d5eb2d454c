"""CSV and TSV, plain or gzipped. A broken line is reported, and never costs another line."""

import csv
import gzip
import io
import itertools
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dpparty.errors import InputError
from dpparty.tables.batches import Batch, Rows, text_batch
from dpparty.tables.header import SEARCHED_LINES, find_header
from dpparty.tables.problems import Problems
from dpparty.tables.source import Source

DELIMITERS = ",;\t|"
MAX_LINE_LENGTH = 1 << 20
_BLOCK_LENGTH = 1 << 25
_IRREGULAR_BLOCK_ROWS = 1 << 16
_ENCODING_HINT = 'Name its encoding in a source file, such as encoding = "cp1252" or "utf-16".'


@contextmanager
def open_delimited(
    path: Path, source: Source, names: Sequence[str], problems: Problems
) -> Iterator[Rows]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
    try:
        with _open_text(path, source.encoding, "strict") as file:
            reader = _Reader(file, problems)
            tabs = ".tsv" in (suffix.lower() for suffix in path.suffixes)
            reader.read_header(source, names, "\t" if tabs else ",")
            yield Rows(reader.header, reader.read)
    except UnicodeError:
        line = 1
        with suppress(UnicodeError), _open_text(path, source.encoding, "replace") as file:
            line = next((n for n, text in enumerate(file, 1) if "\ufffd" in text), 1)
        raise InputError(
            f"{path}, line {line}: this is not {source.encoding} text. {_ENCODING_HINT}"
        ) from None


def _open_text(path: Path, encoding: str, errors: str) -> TextIO:
    encoding = "utf-8-sig" if encoding == "utf-8" else encoding
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding=encoding, errors=errors)
    return path.open(encoding=encoding, errors=errors)


class _Reader:
    def __init__(self, file: TextIO, problems: Problems) -> None:
        self.header: list[str] = []
        self._file = file
        self._problems = problems
        self._delimiter = ","
        self._ahead: deque[str] = deque()  # taken from the file, and not yet read
        self._line = 0  # the last one read

    def read_header(self, source: Source, names: Sequence[str], usual_delimiter: str) -> None:
        self._line = sum(1 for _ in itertools.islice(self._lines(), source.skip))
        top = list(itertools.islice(self._lines(), SEARCHED_LINES))
        if top and "\0" in top[0]:
            raise InputError(f"{self._problems.table}: this is not UTF-8 text. {_ENCODING_HINT}")
        self._ahead.extend(top)
        if source.header is not None:
            self.header, self._delimiter = source.header, source.delimiter or usual_delimiter
            return
        if not "".join(top).strip():
            raise InputError(f"{self._problems.table}: the file is empty. It needs a header.")
        readings = {
            delimiter: [self._first_record(top[at:], delimiter)[0] for at in range(len(top))]
            for delimiter in source.delimiter or DELIMITERS
        }
        self._delimiter, at = find_header(readings, names)
        self.header, length = self._first_record(top[at:], self._delimiter)
        for _ in range(at + length):
            self._ahead.popleft()
        self._line += at + length

    def read(self, places: Sequence[int]) -> Iterator[Batch]:
        while block := "".join(self._ahead) + self._file.read(_BLOCK_LENGTH) + self._next_line():
            self._ahead.clear()
            if batch := self._read_regular(block, places):
                yield batch
                continue
            self._ahead.extend(io.StringIO(block))
            while self._ahead:
                yield self._read_irregular(places)

    def _read_regular(self, block: str, places: Sequence[int]) -> Batch | None:
        """Arrow's fast parser, where each line is one full row: it forgives stray quotes."""
        mark = f"\\x{ord(self._delimiter):02x}"
        field = f'(?:"(?:[^"\n]|"")*"|[^"\n{mark}]*)'
        regular = f"^(?:{field}[{mark}\n])*{field}$"
        if self._delimiter == " " or (
            '"' in block and not pc.match_substring_regex(pa.scalar(block), regular).as_py()
        ):
            return None
        names = [str(at) for at in range(len(self.header))]
        try:
            table = pa.csv.read_csv(
                pa.py_buffer(block.encode()),
                pa.csv.ReadOptions(column_names=names, block_size=4 * MAX_LINE_LENGTH),
                pa.csv.ParseOptions(delimiter=self._delimiter, ignore_empty_lines=False),
                pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid:
            return None
        lines = self._line + 1 + np.arange(len(table))
        self._line += len(table)
        blank = np.arange(len(table))
        for column in table.columns:
            if len(blank):
                cells = column if len(blank) == len(table) else column.take(blank)
                blank = blank[pc.equal(pc.utf8_trim_whitespace(cells), "").to_numpy()]
        columns = [table.column(at).combine_chunks() for at in places]
        if not len(blank):
            return Batch(columns, lines)
        filled = np.delete(np.arange(len(table)), blank)
        return Batch([column.take(filled) for column in columns], lines[filled])

    def _read_irregular(self, places: Sequence[int]) -> Batch:
        rows: list[list[str]] = []
        lines: list[int] = []
        taken: list[str] = []
        records = self._records(self._noting(taken), self._delimiter)
        width = len(self.header)
        named = max((at + 1 for at, name in enumerate(self.header) if name.strip()), default=0)
        while self._ahead and len(rows) < _IRREGULAR_BLOCK_ROWS:
            taken.clear()
            try:
                row = next(records)
                # Two stray quotes make one valid field of the rows between them.
                stray = len(taken) > 1 and all(
                    line.count(self._delimiter) == width - 1 for line in taken if line.strip()
                )
            except csv.Error:
                stray = True
            if stray:
                self._ahead.extendleft(reversed(taken[1:]))
                del taken[1:]
                records = self._records(self._noting(taken), self._delimiter)
                self._report('a quote (") is out of place. Close it, or write it as "".')
            elif not "".join(row).strip():
                pass
            elif len(row) < named or "".join(row[width:]).strip():
                self._report(
                    f"the row has {len(row)} of the header's {named} fields. Check its quotes and "
                    f"separators ({self._delimiter!r}; a source file can set `delimiter`)."
                )
            else:
                rows.append(row + [""] * (width - len(row)))
                lines.append(self._line + 1)
            self._line += len(taken)
        return text_batch(rows, lines, places)

    def _report(self, cause: str) -> None:
        self._problems.add(cause, rows=1, lines=[self._line + 1])

    def _noting(self, taken: list[str]) -> Iterator[str]:
        while line := self._ahead.popleft() if self._ahead else self._next_line():
            taken.append(line)
            yield line

    def _lines(self) -> Iterator[str]:
        return iter(self._next_line, "")

    def _next_line(self) -> str:
        line = self._file.readline(MAX_LINE_LENGTH)
        if len(line) == MAX_LINE_LENGTH:
            raise InputError(
                f"{self._problems.table}: a line passes the limit of {MAX_LINE_LENGTH:,} "
                "characters. Check that this is a CSV file."
            )
        return line

    @staticmethod
    def _records(lines: Iterator[str], delimiter: str) -> Iterator[list[str]]:
        padded_quote = re.compile(f'" +(?={re.escape(delimiter)}|$)')
        unpadded = (padded_quote.sub('"', line) if '" ' in line else line for line in lines)
        return csv.reader(unpadded, delimiter=delimiter, skipinitialspace=True, strict=True)

    @classmethod
    def _first_record(cls, lines: list[str], delimiter: str) -> tuple[list[str], int]:
        """Its fields, and how many lines it takes."""
        rest = iter(lines)
        try:
            return next(cls._records(rest, delimiter)), len(lines) - len(list(rest))
        except csv.Error:
            return [], 1
