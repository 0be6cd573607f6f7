"""The HTML report, in a real browser."""

import shlex

import browser as chromium
import pytest
from resuming import PROGRAM

HOSTILE = "<img src=x onerror=alert(1)> it's $(echo)"
TRAINING = f"""
import torch
from torch import nn
model = nn.Sequential()
torch.manual_seed(0)
model.add_module({HOSTILE!r}, nn.Linear(4, 4))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
noise = torch.Generator()
noise.seed()
for step in range(8):
    x = torch.randn(8, 4, generator=noise if step >= 3 else None)  # </td><script>{"x" * 200}
    optimizer.zero_grad()
    model(x).index_select(0, torch.tensor([0, 0, 0])).square().mean().backward()
    optimizer.step()
"""
NAME = f"{HOSTILE}.py"


@pytest.fixture(scope="module")
def browser():
    with chromium.start() as started:
        yield started


@pytest.fixture(scope="module")
def checked(shared_project):
    shared_project.write(TRAINING, NAME)
    report = shared_project.check("--html", "check.html", command=("python", NAME))
    return shared_project.folder / "check.html", report


def all_of(browser, selector):
    return browser.find_elements("css selector", selector)


def texts(browser, selector):
    return [element.text for element in all_of(browser, selector)]


def test_a_check_shows_everything(browser, checked):
    page, report = checked
    chromium.show(browser, page)
    assert texts(browser, "h1") == ["randn drew different random numbers"]
    (fix,) = all_of(browser, "#fix")
    assert "fix, verified" in fix.text
    assert fix.rect["y"] + fix.rect["height"] < 500

    assert len(all_of(browser, "#losses path")) == 3
    assert {tick[:2] for tick in texts(browser, ".gap text[text-anchor=end]")} == {"1e"}
    marker, ticks = all_of(browser, ".marker")[0], all_of(browser, "text[text-anchor=middle]")
    centres = {tick.text: tick.rect["x"] + tick.rect["width"] / 2 for tick in reversed(ticks)}
    assert marker.rect["x"] == pytest.approx((centres["2"] + centres["4"]) / 2, abs=3)

    source, operation = texts(browser, "#difference .marked")
    assert ("generator=noise" in source, operation.split()[0]) == (True, "randn")
    row = texts(browser, ".grid > div").index(f"{HOSTILE}, forward")
    cells = all_of(browser, f".grid > div:nth-child({row + 2}) i")
    assert [cell.get_attribute("title").split()[-1] for cell in cells] == (
        ["equal"] * 3 + ["differs"] * 5
    )
    assert len(all_of(browser, "#experiments tr")) == report["runs_launched"] + 1
    assert "index_add" in texts(browser, "#hazards")[0]


def test_names_stay_text_commands_are_quoted_and_nothing_is_fetched(browser, checked):
    page, report = checked
    chromium.show(browser, page)
    assert not all_of(browser, "img, script, [src], [href]")
    assert "</td><script>" in texts(browser, "#difference")[0]
    assert shlex.split(texts(browser, "#fix .command")[0]) == report["fix"]["command"]
    assert not browser.execute_script("return performance.getEntriesByType('resource')")
    assert not browser.get_log("browser")


@pytest.mark.parametrize("width", [320, 1400])
@pytest.mark.parametrize(("scheme", "is_dark"), [("light", False), ("dark", True)])
def test_it_fits_and_follows_the_colour_scheme(browser, checked, width, scheme, is_dark):
    chromium.show(browser, checked[0], width, scheme)
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width
    (body,) = all_of(browser, "body")
    paper, ink = (
        int(body.value_of_css_property(name).partition("(")[2].split(",")[0])
        for name in ("background-color", "color")
    )
    assert (ink - paper if is_dark else paper - ink) > 180


def test_a_diff_shows_the_changes_and_a_failure_replaces_the_page(browser, project):
    project.write(PROGRAM)
    project.record("whole", "train.py", "whole")
    project.record("resumed", "--level", "steps", "train.py", "resume", "scheduler")
    project.run("samebits", "diff", "whole", "resumed", "--html", "diff.html")
    chromium.show(browser, project.folder / "diff.html")
    assert "scheduler was not restored" in texts(browser, ".finding")[0]
    assert "resume scheduler" in texts(browser, "#environment")[0]
    whole, resumed, _ = (path.rect["x"] for path in all_of(browser, "#losses path"))
    assert resumed > whole + 100

    assert project.run("samebits", "diff", "--html", "diff.html", "whole").returncode == 2
    chromium.show(browser, project.folder / "diff.html")
    assert texts(browser, ".verdict") == ["INCONCLUSIVE"]
