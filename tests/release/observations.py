"""Describes what users can rely on in the samebits that is imported, as JSON data.

`store.py` keeps these descriptions for a release, and the tests take them again from today's code.
Whatever may grow is a dict, and whatever may not is a list or a plain value.
"""

import dataclasses
import inspect
import json
import re
import shutil
import subprocess
import sys
import types
import typing
from pathlib import Path
from unittest import mock

import click
import pytest

import samebits
from samebits.cli import main
from samebits.cli import samebits as command_line

HERE = Path(__file__).resolve().parent
_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}


def launch(*words):
    """Run samebits in the current folder."""
    command = [sys.executable, "-m", "samebits", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def commands():
    """Describe each command's arguments and options."""
    named = {"samebits": command_line, **command_line.commands}
    return {name: _command(command) for name, command in named.items()}


def _command(command):
    context = click.Context(command, **command_line.context_settings | command.context_settings)
    parameters = command.get_params(context)
    options = [parameter for parameter in parameters if isinstance(parameter, click.Option)]
    return {
        "options may follow arguments": context.allow_interspersed_args,
        "arguments": [
            _parameter(parameter) for parameter in parameters if parameter not in options
        ],
        "options": {flag: _parameter(option) for option in options for flag in option.opts},
        "short forms": {
            flag: max(option.opts, key=len)
            for option in options
            for flag in option.opts
            if not flag.startswith("--")
        },
        "required options": sorted(max(o.opts, key=len) for o in options if o.required),
    }


def _parameter(parameter):
    info = parameter.to_info_dict()
    is_flag, kind = info.get("is_flag", False), info["type"]
    described = {
        "values": 0 if is_flag else info["nargs"],
        "repeats": info["multiple"],
        "default": bool(info["default"]) if is_flag else info["default"],
    }
    if not is_flag:
        described["type"] = kind["param_type"]
    if isinstance(parameter, click.Argument):
        described["required"] = info["required"]
    if "choices" in kind:
        described["choices"] = dict.fromkeys(kind["choices"], True)
    # Some defaults are applied after parsing, and only the help states them.
    if stated := re.search(r"\((\d+)\)\.$", info.get("help") or ""):
        described["default in the help"] = stated[1]
    return described | {key: kind[key] for key in ("min", "max", "min_open") if key in kind}


def names():
    """List what `--pin` and `--vary` accept."""
    return {
        "--pin": _accepted("run", "--pin", suffixes=("", "@train.py:1")),
        "--vary": _accepted("check", "--vary"),
    }


def _accepted(command, option, suffixes=("",)):
    # No program is given, so a good value gets as far as the complaint about that.
    offered = _refusal(command, option, "?").partition("choose from ")[2].split(", ")
    values = [name + suffix for name in offered for suffix in suffixes]
    return {v: True for v in values if _refusal(command, option, v) == _refusal(command)}


def _refusal(*words):
    with pytest.raises(samebits.SamebitsError) as refused:
        command_line.main(words, standalone_mode=False)
    return str(refused.value)


def exit_codes(traces):
    """Run the command line to each kind of end that needs no framework."""
    failing = "--", sys.executable, "-c", "raise SystemExit(7)"
    return {
        "--version": _exit_code("--version"),
        "no command": _exit_code(),
        "unknown option": _exit_code("check", "--no-such-option"),
        "bad value": _exit_code("run", "--seed", "-1", *failing),
        "identical": _exit_code("diff", traces / "steps", traces / "steps"),
        "diverged": _exit_code("diff", traces / "steps", traces / "edited"),
        "inconclusive": _exit_code("diff", traces / "steps", traces / "crashed"),
        "run of a program that exits 7": launch("run", *failing).returncode,
        "record of a program that exits 7": launch("record", "-o", "trace", *failing).returncode,
    }


def _exit_code(*words):
    """Run a command that starts no program in this process, which is quicker than a launch."""
    with (
        mock.patch("sys.argv", ["samebits", *map(str, words)]),
        mock.patch("signal.signal"),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    return ended.value.code


def markers(config):
    """Give the parameters of each marker that pytest knows."""
    heads = (line.partition(":")[0].partition("(") for line in config.getini("markers"))
    return {name: parameters.rstrip(")") for name, _, parameters in heads}


def python_names():
    """Describe the public names, and the attributes and methods of a report."""
    report = samebits.Report()
    members = [name for name in dir(report) if re.match("[^_]|_repr_", name)]
    with pytest.raises(Exception) as bad_argument:
        samebits.check(print, runs=1)
    return {
        "samebits": {name: _member(getattr(samebits, name)) for name in samebits.__all__},
        "Report": {name: _member(getattr(report, name)) for name in members},
        "a bad argument raises": {
            kind.__name__: isinstance(bad_argument.value, kind)
            for kind in (samebits.SamebitsError, ValueError)
        },
    }


def _member(member):
    if not callable(member):
        return "attribute"
    if isinstance(member, type) and issubclass(member, Exception):
        return "exception"
    parameters = inspect.signature(member).parameters.values()
    return {
        "parameters": {p.name: _python_parameter(p, place) for place, p in enumerate(parameters)},
        "required": [
            p.name
            for p in parameters
            if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        ],
    }


def _python_parameter(parameter, place):
    kind = parameter.kind.name.lower().replace("_", " ")
    position = "" if parameter.kind is parameter.KEYWORD_ONLY else f" {place}"
    default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
    return kind + position + default


def json_fields():
    """Give the type of every field of a report, nested ones too."""
    return _json_type(samebits.Report)


def _json_type(hint):
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if dataclasses.is_dataclass(hint):
        hints = typing.get_type_hints(hint)
        return {field.name: _json_type(hints[field.name]) for field in dataclasses.fields(hint)}
    if origin is typing.Literal:
        return {"one of": dict.fromkeys(arguments, True)}
    if origin in (typing.Union, types.UnionType):
        options = sorted(
            map(_json_type, arguments), key=lambda option: (option == "null", str(option))
        )
        return " or ".join(options) if all(isinstance(o, str) for o in options) else options
    if origin is list:
        return {"list of": _json_type(arguments[0])}
    if origin is dict:
        return {"object of": _json_type(arguments[1])}
    return _JSON_TYPES[hint]


def bits():
    """Return what the drawing program prints under `samebits run --seed 3`."""
    shutil.copy(HERE / "draws.py.txt", "draws.py")
    done = launch("run", "--seed", "3", "--", sys.executable, "draws.py")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def default_seed():
    """Return the first draw of a program that `samebits run` is given no seed for."""
    done = launch("run", "--", sys.executable, "-c", "import random; print(random.getrandbits(64))")
    return int(done.stdout)
