"""Errors that name the argument to add, as Python spells it and as the command does."""

from __future__ import annotations

from typing import NamedTuple


class Fix(NamedTuple):
    """One way out of a refusal."""

    python: str
    command: str
    purpose: str = ""

    @classmethod
    def keyword(cls, name: str, value: object, purpose: str = "") -> Fix:
        """Return the fix that is a keyword in Python, and an option of that name in the command."""
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            return cls(f"pass {name}={value}", f"add --{'no-' * (not value)}{flag}", purpose)
        spelt = f'"{value}"' if isinstance(value, str) else value
        return cls(f"pass {name}={spelt}", f"add --{flag} {value}", purpose)


class AdviceError(ValueError):
    """A refusal of input that could mean several things. Its arguments are a cause and fixes."""

    def __str__(self) -> str:
        return self.spelt(for_command=False)

    def spelt(self, *, for_command: bool) -> str:
        cause, *fixes = self.args
        ways = (f"{fix.command if for_command else fix.python} {fix.purpose}" for fix in fixes)
        return f"{cause}: {', or '.join(way.strip() for way in ways)}"
