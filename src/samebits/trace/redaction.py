"""Keeps credentials out of the few texts that a trace holds: the command and error messages."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

HIDDEN = "<hidden>"

_SHORTEST = 8  # a shorter value of a variable would match innocent text
_NAME = r"(?:token|secret|passw(?:or)?d|passphrase|pass|credentials?|auth|authorization|key)"
_PATTERNS = (
    rf"(?i)({_NAME}['\"]?\s*(?:=|:(?!:))\s*['\"]?(?:bearer |basic )?)[^\s'\"&]+",
    rf"(?i)((?<!\S)--?[\w.-]*{_NAME}\s+['\"]?)[^\s'\"-][^\s'\"]*",
    r"(://)[^/\s@]+(?=@)",
    r"(?i)([?&][\w-]*sig(?:nature)?=)[^\s'\"&]+",
    r"()\b(?:hf_|ghp_|gho_|github_pat_|glpat-|sk-|xox[a-z]-|AKIA)[A-Za-z0-9-]{16}[\w-]*",
)


def without_secrets(text: str) -> str:
    for name, value in os.environ.items():
        if len(value) >= _SHORTEST and re.search(rf"(?i){_NAME}(?:_|$)", name):
            text = text.replace(value, HIDDEN)
    for pattern in _PATTERNS:
        text = re.sub(pattern, rf"\1{HIDDEN}", text)
    return text


def command_without_secrets(words: Sequence[str]) -> list[str]:
    return [
        HIDDEN
        if re.fullmatch(rf"(?i)--?[\w.-]*{_NAME}", before) and not word.startswith("--")
        else without_secrets(word)
        for before, word in zip(["", *words], words, strict=False)
    ]
