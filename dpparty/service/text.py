"""How the service writes times and other parties' words for people."""

from datetime import UTC, datetime


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def printable(text: str) -> str:
    """Another party's words, fit for one line of a log or a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text[:1000])
