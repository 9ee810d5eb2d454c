"""Random changes that keep an input well formed, so that they get past a parser's first check."""

import copy
import json
from datetime import date, datetime, time

from google.protobuf.descriptor import FieldDescriptor

TEXTS = [
    *("", " ", "*", "**", "a*", "|", "\\", "\0", "\n", "\x1b[2J", "=1+1", "<b>", "{}", "%", "%s"),
    *("ß", "İ", "٣", "²", "\u202e", "\ufeff", "..", "x" * 1001, "x" * 9000, "(missing)", "true"),
    *("0", "-1", "1/0", "0/1", "1/3", "1e999999999", "1e-40", "nan", "sNaN", "inf", "9" * 5000),
    *("1000000", "1/1000000000000", "0x0", "-0x1", "0x" + "f" * 500, "0001-01-01", "2021-02-30"),
    "e" + "9" * 20,
]
INTEGERS = [0, 1, -1, 2, 3, 100, 101, 1000, 2**31, 2**32 - 1, 2**63 - 1, -(2**63), 2**64, 10**400]
FLOATS = [0.5, -0.0, 1e-99, 1e-320, 1e99, 1e308, -1e308, float("inf"), float("nan")]
DATES = [date.min, date.max, date(2020, 2, 29), datetime(2020, 1, 1, 12), time(12)]
JSON_VALUES = [*TEXTS, *INTEGERS, *FLOATS, True, False, [], [[]], {}, None, "\ud800"]
TOML_VALUES = [*JSON_VALUES[:-2], *DATES]


def mutate_bytes(data, random):
    at = random.randint(0, len(data))
    end = at + random.choice((0, 1, 1, 8, len(data)))
    text = random.choice(TEXTS).encode()
    return data[:at] + random.choice((b"", random.randbytes(1), text, data[:at][-40:])) + data[end:]


def mutate_tree(tree, random, values, donors=()):
    """Replace, drop, repeat or rename one item of nested dicts and lists, in place."""
    holder, key = random.choice(list(_places(tree)))
    old, roll = holder[key], random.random()
    donor, donor_key = random.choice(list(_places(random.choice([tree, *donors]))))
    if roll < 0.3:
        holder[key] = copy.deepcopy(random.choice(values))
    elif roll < 0.6:
        alike = [value for value in values if type(value) is type(old)]
        alike += [old + 1, old - 1] * 4 if type(old) is int else []
        holder[key] = copy.deepcopy(random.choice(alike))
    elif roll < 0.7:
        holder[key] = copy.deepcopy(donor[donor_key])
    elif roll < 0.8:
        del holder[key]
    elif isinstance(holder, list):
        holder.insert(random.randint(0, len(holder)), copy.deepcopy(old))
    elif roll < 0.9:
        holder[str(donor_key)] = copy.deepcopy(donor[donor_key])
    else:
        holder[random.choice(TEXTS)] = holder.pop(key)
    return tree


def _places(tree):
    if isinstance(tree, dict | list):
        for key in tree if isinstance(tree, dict) else range(len(tree)):
            yield tree, key
            yield from _places(tree[key])


def to_toml(table, separator="\n"):
    return separator.join(f"{_toml(key)} = {_toml(value)}" for key, value in table.items())


def _toml(value):
    if isinstance(value, dict):
        return f"{{{to_toml(value, ', ')}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | bool) else str(value)


def parts_of(message):
    """A protobuf message and all those in it."""
    yield message
    for field, value in message.ListFields():
        if field.message_type and not _is_map(field):
            for inner in value if field.is_repeated else [value]:
                yield from parts_of(inner)
        elif field.message_type:
            for inner in value.values():
                yield from parts_of(inner) if hasattr(inner, "DESCRIPTOR") else ()


def mutate_message(message, random, donors):
    """Change one field of one message, perhaps to what a donor of its kind has there."""
    kin = [donor for donor in donors if type(donor) is type(message)] or [type(message)()]
    if not message.DESCRIPTOR.fields:
        return
    field, roll = random.choice(message.DESCRIPTOR.fields), random.random()
    old, donated = getattr(message, field.name), getattr(random.choice(kin), field.name)
    if roll < 0.1:
        message.ClearField(field.name)
    elif _is_map(field) and old and roll < 0.7:
        key = random.choice(sorted(old))
        if isinstance(old[key], bytes):
            old[key] = mutate_bytes(old[key], random)
        else:
            del old[key]
    elif field.is_repeated:
        old.MergeFrom(donated)
    elif field.message_type:
        old.CopyFrom(donated)
    else:
        setattr(message, field.name, donated if roll < 0.5 else _scalar(field, old, random))


def _is_map(field):
    return field.message_type is not None and field.message_type.GetOptions().map_entry


def _scalar(field, old, random):
    if isinstance(old, bytes):
        word = random.choice((2**63 - 1, 2**62, 2**44, 2**63, 2**64 - 1)).to_bytes(8, "little")
        at = random.randrange(0, len(old) + 1, 8)
        same_size = [old[:at] + word + old[at + 8 :], word * (len(old) // 8)]
        return random.choice((mutate_bytes(old, random), *same_size))
    if type(old) is int:
        fits = range(2**32) if field.type == FieldDescriptor.TYPE_UINT32 else range(-(2**63), 2**63)
        return random.choice([number for number in INTEGERS if number in fits])
    return random.choice({str: TEXTS, float: FLOATS, bool: (True, False)}[type(old)])
