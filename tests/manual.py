"""Reads the project's Markdown pages."""

from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def name_of(page):
    return str(page.relative_to(ROOT))


def tokens(page):
    for block in MarkdownIt().enable("table").parse(page.read_text()):
        yield block
        yield from block.children or ()


def commands(page):
    """Each line of a shell block and each span of code, in the order of the page."""
    for token in tokens(page):
        if token.type == "code_inline" or (token.type == "fence" and token.info == "sh"):
            yield from (line.partition("  #")[0].strip() for line in token.content.splitlines())
