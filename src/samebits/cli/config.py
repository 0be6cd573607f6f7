"""Takes a command's options from `[tool.samebits]` in the project's pyproject.toml."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from samebits.errors import SamebitsError
from samebits.report.words import printable

LIMITS = {"seconds", "steps", "full"}  # one on the command line overrides them all
# A file is changed only when the command line says so, and `fix` needs the experiments.
_NEVER = {"write", "quick"}


class Configured(click.Command):
    """A command whose options default to those in the file. The command line wins."""

    options: dict[str, click.Option] = {}  # noqa: RUF012  (of all such commands, by their key)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        own = (p for p in self.params if isinstance(p, click.Option) and p.name not in _NEVER)
        self.options.update({option.opts[-1].removeprefix("--"): option for option in own})

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Parse the command line on top of the file, and say which options the file gave."""
        if ctx.default_map is not None:
            return super().parse_args(ctx, args)
        path, ctx.default_map = defaults()
        rest = super().parse_args(ctx, args)
        sources = {name: ctx.get_parameter_source(name) for name in ctx.params}
        taken = {name for name in sources if sources[name] is ParameterSource.DEFAULT_MAP}
        if any(sources.get(name) is ParameterSource.COMMANDLINE for name in LIMITS):
            ctx.params |= dict.fromkeys(taken & LIMITS)
            taken -= LIMITS
        if keys := [key for key, option in self.options.items() if option.name in taken]:
            click.echo(printable(f"samebits: from {path}: {', '.join(keys)}"), err=True)
        return rest


def defaults() -> tuple[Path | None, dict[str, Any]]:
    """Find the nearest file with the table, up to the top of the repository, and read it."""
    for folder in (here := Path.cwd()), *here.parents:
        path = folder / "pyproject.toml"
        if (table := _table_in(path)) is not None:
            return path, dict(_checked(key, value, path) for key, value in table.items())
        if (folder / ".git").exists():
            break
    return None, {}


def _table_in(path: Path) -> dict[str, Any] | None:
    if not path.is_file() or b"samebits" not in (data := path.read_bytes()):
        return None
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        tools = tomllib.loads(data.decode("utf-8-sig")).get("tool")
    except ValueError as error:
        raise SamebitsError(f"cannot read {path}: {error}") from error
    table = tools.get("samebits") if isinstance(tools, dict) else None
    if not isinstance(table, dict | None):
        raise SamebitsError(f"in {path}, tool.samebits must be a table")
    return table


def _checked(key: str, value: Any, path: Path) -> tuple[str, Any]:
    where = f"in [tool.samebits] of {path}"
    if (option := Configured.options.get(key.replace("_", "-"))) is None:
        raise SamebitsError(f"{where}, `{key}` is no option: use {', '.join(Configured.options)}")
    values = value if option.multiple and isinstance(value, list) else [value]
    if any(isinstance(v, list | dict) or isinstance(v, bool) != option.is_flag for v in values):
        wanted = "true or false" if option.is_flag else f"as the value of --{key}"
        raise SamebitsError(f"{where}, `{key}` must be {wanted}, and not {value!r}")
    try:
        values = [option.type.convert(str(each), option, None) for each in values]
    except click.BadParameter as error:
        raise SamebitsError(f"{where}, `{key}` is wrong: {error.message}") from error
    return option.name or key, values if option.multiple else values[0]
