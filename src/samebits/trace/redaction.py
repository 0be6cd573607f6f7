"""Keeps credentials out of the few texts that a trace holds: the command and error messages."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from itertools import pairwise

HIDDEN = "<hidden>"

_LONGEST_ERROR = 300
_SHORTEST = 8  # a shorter value of a variable would match innocent text
_WORD = r"(?:token|secret|passw(?:or)?d|passphrase|pass|pwd|credential|auth|authorization|key)s?"
_NAME = rf"(?i:{_WORD}(?:[_.-][\w.-]*)?)"  # the end of one; `tokenizer` is none
_SCHEME = r"(?i:(?:bearer|basic|token) )?"
_PATTERNS = (
    rf"({_NAME}['\"]?\s*(?:=|:(?!:))\s*['\"]?{_SCHEME})[^\s'\"&]+",
    rf"((?<!\S)--?[\w.-]*{_NAME}\s+['\"]?)[^\s'\"-][^\s'\"]*",
    r"(://)\S+(?=@)",
    r"(?i)([?&][\w-]*sig(?:nature)?=)[^\s'\"&]+",
    r"()\b(?:hf_|ghp_|gho_|github_pat_|glpat-|sk-|xox[a-z]-|AKIA)[A-Za-z0-9-]{16}[\w-]*",
)
_OPTION = rf"[\w.+-]*{_NAME}"
_COUNT = r"\d{1,5}"  # as in --max-tokens 512


def without_secrets(text: str) -> str:
    """Hide the values of secret environment variables, and whatever looks like a credential."""
    for name, value in os.environ.items():
        is_secret = re.fullmatch(_OPTION, name) and not os.path.isabs(value)  # as PWD is not
        if is_secret and len(value) >= _SHORTEST:
            text = text.replace(value, HIDDEN)
    for pattern in _PATTERNS:
        text = re.sub(pattern, rf"\1{HIDDEN}", text)
    return text


def of_error(text: str) -> str:
    """Return the start of an error's first line, without secrets.

    Later lines, and long ones, often quote the program's data.
    """
    return without_secrets(text.partition("\n")[0])[:_LONGEST_ERROR]


def command_without_secrets(words: Sequence[str]) -> list[str]:
    """Return a command's words with their credentials hidden."""
    return [_word(before, word) for before, word in pairwise(["", *words])]


def _word(before: str, word: str) -> str:
    name, equals, value = word.partition("=")
    if equals and re.fullmatch(_OPTION, name):
        return word if re.fullmatch(_COUNT, value) else f"{name}={HIDDEN}"
    is_value = before.startswith("-") and not re.fullmatch(rf"--.*|{_COUNT}", word)
    return HIDDEN if is_value and re.fullmatch(_OPTION, before) else without_secrets(word)
