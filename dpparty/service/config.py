"""A home's `config.toml`: its format and, for an owner, the policy and where the node listens."""

import json
import re
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from dpparty.errors import InputError
from dpparty.privacy.budget import format_epsilon, parse_epsilon
from dpparty.study.files import read_toml, suggest

HOME_FORMAT = 1


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: object) -> "Address":
        match = re.fullmatch(r"([\w.-]+|\[[\w:.%]+\]):(\d{1,5})", str(text).strip(), re.ASCII)
        if not match or int(match[2]) > 65535:
            raise InputError(f"An address is HOST:PORT, such as example.org:7400, not {text!r}.")
        return cls(match[1], int(match[2]))

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    def from_this_machine(self) -> "Address":
        """Where to reach a server that listens here."""
        loopback = {"0.0.0.0": "127.0.0.1", "[::]": "localhost"}
        return Address(loopback.get(self.host, self.host), self.port)


class Config(NamedTuple):
    """An owner's settings. A coordinator has none."""

    listen: Address
    budget: Fraction
    max_epsilon: Fraction | None
    approval: str
    metrics: Address | None

    @classmethod
    def parse(cls, settings: dict[str, object]) -> "Config":
        for key in settings.keys() - set(cls._fields):
            raise InputError(f"There is no setting {key!r}.{suggest(key, cls._fields)}")
        if not {"listen", "budget"} <= settings.keys():
            raise InputError("An owner needs both listen (HOST:PORT) and budget (its total ε).")
        approval = str(settings.get("approval", "manual")).lower()
        if approval not in ("manual", "auto"):
            raise InputError(f"approval must be manual or auto, not {approval!r}.")
        largest, metrics = settings.get("max_epsilon"), settings.get("metrics")
        return cls(
            Address.parse(settings["listen"]),
            parse_epsilon(str(settings["budget"]), "The budget"),
            None if largest is None else parse_epsilon(str(largest), "The largest ε"),
            approval,
            None if metrics is None else Address.parse(metrics),
        )


def read_config(path: Path) -> Config | None:
    settings = read_toml(path)
    if "format" not in settings:
        raise InputError(f"{path}: the line `format = {HOME_FORMAT}` is missing. Put it first.")
    if (found := settings.pop("format")) != HOME_FORMAT:
        raise InputError(
            f"{path}: this home has format {found}, and this dpparty reads format {HOME_FORMAT}. "
            "Upgrade dpparty."
        )
    try:
        return Config.parse(settings) if settings else None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def config_text(config: Config | None) -> str:
    if config is None:
        return f"# A coordinator's home.\nformat = {HOME_FORMAT}\n"

    def line(key: str, value: object, example: str = "") -> str:
        text = format_epsilon(value) if isinstance(value, Fraction) else str(value)
        return f'# {key} = "{example}"' if value is None else f"{key} = {json.dumps(text)}"

    return f"""\
# An owner's home.
format = {HOME_FORMAT}

# The policy. A running node follows a change at once.
# The total ε, for all studies and for the life of this home:
{line("budget", config.budget)}
# The largest ε of one release:
{line("max_epsilon", config.max_epsilon, "1")}
# "manual" waits for `dpparty approve`; "auto" approves all that the rest of the policy allows:
{line("approval", config.approval)}

# Restart the node after changing these.
{line("listen", config.listen)}
# Prometheus metrics, over plain HTTP:
{line("metrics", config.metrics, "127.0.0.1:9400")}
"""
