"""From a tree of listed values to a column's codes. Problems are raised as `ValueError`."""

from dataclasses import dataclass, field

from dpparty.study.columns import CategoricalColumn
from dpparty.study.hierarchy import Group
from dpparty.study.limits import MAX_DEPTH, MAX_GROUPS, MAX_SPLIT_POINTS, MAX_VALUES
from dpparty.study.schema import ColumnKeys, as_text


def inline_groups(written: object, name: str = "*", depth: int = 1) -> Group:
    """The tree of a `groups` key: a group is a list of values, a table of groups, or a mix."""
    if depth > MAX_DEPTH:
        raise ValueError(f"groups may nest at most {MAX_DEPTH} deep")
    group = Group(as_text(name))
    for item in written if isinstance(written, list) else [written]:
        if isinstance(item, dict):
            group.members += [inline_groups(inner, key, depth + 1) for key, inner in item.items()]
        else:
            group.members.append(as_text(item))
    if not group.members or not group.name:
        raise ValueError(f"the group {name!r} needs a name and at least one value")
    return group


def categorical_column(
    name: str, root: Group, keys: ColumnKeys, is_target: bool
) -> CategoricalColumn:
    """Number the tree's values depth first, so that each group is a run of codes."""
    inline = keys.groups is not None
    if keys.other == "":
        raise ValueError('`other` needs a name, such as "Other"')
    if keys.other is not None:
        _add_other(root, keys.other)
    codes = _Codes()
    if is_target and inline:
        for member in root.members:
            codes.add(member if isinstance(member, str) else member.name, _values(member))
    else:
        codes.add_tree(root)
    if not codes.names:
        raise ValueError("list at least one value")
    if len(codes.groups) > MAX_GROUPS:
        raise ValueError(f"a hierarchy may have at most {MAX_GROUPS:,} groups")
    if keys.ordered and len(codes.names) > MAX_SPLIT_POINTS:
        raise ValueError(f"an ordered column may list at most {MAX_SPLIT_POINTS:,} values")
    patterns = [value for value in codes.of_value if inline and "*" in value]
    for pattern in patterns:
        if "*" in pattern[:-1]:
            raise ValueError(f"{pattern!r}: a * may only end a pattern, as in '250*'")
    other_code = None if keys.other is None else codes.of_value[keys.other]
    patterns.sort(key=len, reverse=True)
    prefixes = tuple((pattern[:-1], codes.of_value.pop(pattern)) for pattern in patterns)
    return CategoricalColumn(
        name=name,
        names=tuple(codes.names),
        exact=tuple(codes.of_value.items()),
        prefixes=prefixes,
        other_code=other_code,
        ordered=keys.ordered,
        groups=() if is_target or keys.values is not None else tuple(codes.groups),
    )


@dataclass
class _Codes:
    names: list[str] = field(default_factory=list)
    of_value: dict[str, int] = field(default_factory=dict)
    groups: list[tuple[str, int, int]] = field(default_factory=list)

    def add(self, name: str, values: list[str]) -> None:
        for value in map(as_text, values):
            if not value:
                raise ValueError("the empty value always means missing, so it cannot be listed")
            if value in self.of_value:
                raise ValueError(f"{value!r} is listed twice")
            if len(self.of_value) == MAX_VALUES:
                raise ValueError(f"a column may list at most {MAX_VALUES:,} values")
            self.of_value[value] = len(self.names)
        self.names.append(name)

    def add_tree(self, group: Group) -> None:
        at, start = len(self.groups), len(self.names)
        for member in group.members:
            if isinstance(member, str):
                self.add(member, [member])
            else:
                self.add_tree(member)
        self.groups.insert(at, (as_text(group.name), start, len(self.names)))


def _values(member: Group | str) -> list[str]:
    if isinstance(member, str):
        return [member]
    return [value for inner in member.members for value in _values(inner)]


def _add_other(root: Group, other: str) -> None:
    """What is unlisted joins the value or top group of that name, or else ends the root."""
    if other not in _values(root):
        namesakes = (m for m in root.members if isinstance(m, Group) and m.name == other)
        next(namesakes, root).members.append(other)
