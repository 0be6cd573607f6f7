"""The manual's links, options and targets exist. `slow_test_recipes.py` runs its commands."""

import itertools
import re

import pytest
from manual import PAGES, ROOT, commands, name_of, tokens

from samebits.cli import samebits


def anchors(page):
    pairs = itertools.pairwise(tokens(page))
    titles = (title.content for opening, title in pairs if opening.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def options_of(name):
    declared = (word for parameter in samebits.commands[name].params for word in parameter.opts)
    return {word for word in declared if word.startswith("-")}


def options_in(text):
    return set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", text))


def test_the_readme_is_read_with_its_links_and_commands():
    """The tests of each page would pass if nothing were found in it."""
    readme = ROOT / "README.md"
    assert {readme, ROOT / "docs" / "commands.md"} <= set(PAGES)
    assert any(token.attrs.get("href", "").startswith("docs/") for token in tokens(readme))
    assert "make test" in commands(readme)
    assert any(line.startswith("samebits check ") for line in commands(readme))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for token in tokens(page):
        target = token.attrs.get("href") or token.attrs.get("src")
        if target and "://" not in target:
            file, _, anchor = target.partition("#")
            path = page.parent / file if file else page
            assert path.exists(), target
            assert not anchor or anchor in anchors(path), target


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_commands_name_only_what_exists(page):
    targets = set(re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE))
    for line in commands(page):
        for part in re.sub(r'"[^"]*"', "", line).split(" -- "):  # a quoted command is the user's
            if called := re.search(r"\bsamebits ([a-z]+)(.*)", part):
                assert options_in(called[2]) <= options_of(called[1]), line
        if line.startswith("make "):
            assert {word for word in line.split()[1:] if "=" not in word} <= targets, line
        if line.startswith("python benchmarks/"):
            assert (ROOT / line.split()[1]).exists(), line


@pytest.mark.parametrize("name", samebits.commands)
def test_every_option_is_documented(name):
    assert options_of(name) <= options_in((ROOT / "docs" / "commands.md").read_text())
