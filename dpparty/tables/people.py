"""Which rows count: the usable ones, and at most `max_rows` of each person's."""

import secrets

import ibis

from dpparty.study.model import Study
from dpparty.tables.dictionary import fold
from dpparty.tables.engines import Expression
from dpparty.tables.fields import PERSON


@ibis.udf.scalar.builtin  # type: ignore[untyped-decorator]
def md5(text: str) -> str:  # type: ignore[empty-body]
    """The one hash that all engines spell alike. It shuffles rows, and guards no secret."""


def usable(coded: Expression) -> Expression:
    """Whether a row has a code in every column, and an ID where the study needs one."""
    good = ibis.least(*(coded[key] for key in coded.columns if key != PERSON)) >= 0
    return good & coded[PERSON].notnull() if PERSON in coded.columns else good


def kept_rows(study: Study, coded: Expression) -> Expression:
    """The usable rows, at most `max_rows` of each person's.

    A fresh key shuffles each person's rows. For any key, which of them stay depends on that
    person's rows alone, so adding a person changes nobody else's sample.
    """
    rows = coded.filter(usable(coded))
    if study.person.id is None:
        return rows
    keys = [key for key in rows.columns if key != PERSON]
    rows = rows.mutate(nth=ibis.row_number().over(group_by=PERSON, order_by=keys))
    ticket = md5(secrets.token_hex(16) + rows.nth.cast("string") + ":" + rows[PERSON])
    rows = rows.mutate(place=ibis.row_number().over(group_by=PERSON, order_by=ticket))
    return rows.filter(rows.place < study.person.max_rows).select(keys)


def look_alikes(coded: Expression) -> Expression:
    """The IDs that differ only in letter case or trailing zeros: (alike, first, last, n rows).

    Taken as one person, either would change the other's sample. Taken as two, one person could
    keep twice `max_rows`. So they are a problem until the source says which.
    """
    ids = coded.group_by(PERSON).aggregate(n=coded.count())
    groups = ids.group_by(alike=fold(ids[PERSON], None)).aggregate(
        first=ids[PERSON].min(), last=ids[PERSON].max(), n=ids.n.sum()
    )
    return groups.filter(groups["first"] != groups["last"])


def without_look_alikes(coded: Expression) -> Expression:
    """For a live table. One more person then adds or removes up to `max_rows` rows, never both."""
    alike = look_alikes(coded)
    joined = coded.left_join(alike, fold(coded[PERSON], None) == alike.alike)
    return joined.filter(joined.alike.isnull()).select(coded.columns)
