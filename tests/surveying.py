"""Runs the programs of `survey/` plainly, under `run` and under `record`."""

import json
from pathlib import Path

SURVEY = Path(__file__).parent / "survey"
VERBS = {"run": ["run"], "record": ["record", "--force", "-o", "trace"]}
# The pin turns PyTorch's switch on, which warns of what it cannot make deterministic.
_SWITCH = "does not have a deterministic implementation"


def shown_in(output):
    """Return what each program gave, by its name."""
    lines = [json.loads(line) for line in output.splitlines() if line.startswith('{"name"')]
    for line in lines:
        line["warnings"] = [text for text in line["warnings"] if _SWITCH not in text]
    return {line["name"]: line for line in lines}


def changed_by_samebits(project, script, *arguments):
    """Return, for each verb, the names of the programs whose results or warnings it changes."""

    def shown(*launcher):
        command = *launcher, "python", SURVEY / script, *arguments
        done = project.run(*command, env={"PYTHONHASHSEED": "0"})
        assert done.returncode == 0 and "samebits: warning" not in done.stderr, done.stderr[-2000:]
        return shown_in(done.stdout)

    plain = shown()
    assert plain and not [line for line in plain.values() if "error" in line]
    under = {verb: shown("samebits", *words, "--") for verb, words in VERBS.items()}
    return {verb: {n for n in plain if under[verb].get(n) != plain[n]} for verb in VERBS}
