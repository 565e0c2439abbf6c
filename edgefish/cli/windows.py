"""Command lines as Windows' shells give and take them."""

import glob
import os
import re
from collections.abc import Iterable


def expanded(arguments: Iterable[str]) -> list[str]:
    """They leave ~, * and ? to the program. Typer would also rewrite $ and % in a password, and [1] in a name."""
    words = map(os.path.expanduser, arguments)
    return [path for word in words for path in glob.glob(word.replace("[", "[[]"), recursive=True) or [word]]  # noqa: PTH207


def quoted(word: str) -> str:
    """For PowerShell, and wherever possible for cmd too."""
    if re.fullmatch(r"[\w./\\:=-]+", word):
        return word
    return "'" + word.replace("'", "''") + "'" if re.search('[$`"]', word) else f'"{word}"'
