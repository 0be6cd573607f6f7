"""Seeds a Gymnasium environment or space once, so that its episodes still differ."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import islice

from samebits.edits.change import Change, together
from samebits.edits.editing import argument, insert_after, set_keywords
from samebits.edits.faults import Fault
from samebits.edits.start import put_first
from samebits.edits.syntax.names import last_name
from samebits.edits.syntax.program import Program
from samebits.edits.syntax.source import Function, function_of, parent, span, text_of
from samebits.remedies.library_edits.calls import calls_behind, lacks, name_of
from samebits.remedies.library_edits.seed_keywords import arriving, seeds_at

_FAMILY = "gymnasium"
_TRIED = 3
_EVALUATED = {"evaluate_policy": ("env", 1), "EvalCallback": ("eval_env", 0)}
_VECTOR_MAKERS = "make_vec_env", "make_atari_env"  # of Stable-Baselines3, like its `Vec` classes


def seeded(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield changes for a space that is sampled, or for an environment that is reset."""
    if any(".np_random" in text_of(s) for s in program.statements_at(fault.place)):
        yield from _in_own_class(fault, program)
    for call in program.calls_at(fault.place):
        if not isinstance(call.func, ast.Attribute):
            continue
        if call.func.attr == "sample":
            yield from _seeded_space(call.func.value, fault, program)
        elif call.func.attr == "reset" and not lacks(call, "seed"):
            yield from arriving([call], fault, program)
        elif call.func.attr == "reset" and program.runs_once(call):
            for seed in islice(seeds_at(call, fault, program, _FAMILY, _taken(program)), _TRIED):
                yield set_keywords(call, seed=seed.text) + seed.change
        elif call.func.attr == "reset":
            yield from _seeded_when_made(_makings_of(call.func.value, program), fault, program)


def seeded_for_evaluation(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield changes for the environment in which Stable-Baselines3 evaluates a model."""
    if "evaluate_policy" in fault.clues.code:
        calls = [call for call in calls_behind(fault, program) if name_of(call) in _EVALUATED]
        for env in filter(None, (argument(c, *_EVALUATED[name_of(c)]) for c in calls[:1])):
            yield from _seeded_when_made(_makings_of(env, program), fault, program)


def _seeded_space(space: ast.expr, fault: Fault, program: Program) -> Iterator[Change]:
    for origin in program.origins_of(space):
        if isinstance(origin, ast.Attribute) and (envs := _makings_of(origin.value, program)):
            yield from _after(envs, f".{origin.attr}.seed({{}})", fault, program)
            return
    yield from _after(_makings_of(space, program), ".seed({})", fault, program)


def _in_own_class(fault: Fault, program: Program) -> Iterator[Change]:
    """Have `reset` pass its seed on, and give it one if no caller does."""
    method = function_of(program.statements_at(fault.place)[0])
    if not isinstance(owner := method and parent(method), ast.ClassDef):
        return
    passed = Change()
    for reset in (m for m in owner.body if isinstance(m, Function) and m.name == "reset"):
        has_seed = any(isinstance(n, ast.arg) and n.arg == "seed" for n in ast.walk(reset.args))
        if has_seed and "reset" not in map(last_name, ast.walk(reset)):
            passed = put_first(reset.body[:1], "super().reset(seed=seed)") or passed
    resets = [c for c in _resets(program) if last_name(getattr(c.func, "value", c)) != "super"]
    if any(not lacks(call, "seed") for call in resets):
        yield passed
    envs = [env for c in resets for env in _makings_of(getattr(c.func, "value", c), program)]
    for change in _seeded_when_made(list(dict.fromkeys(envs)), fault, program):
        yield passed + change


def _seeded_when_made(envs: list[ast.Assign], fault: Fault, program: Program) -> Iterator[Change]:
    given = (getattr(c.func, "value", c) for c in _resets(program) if not lacks(c, "seed"))
    have_seeds = [env for each in given for env in _makings_of(each, program)]
    envs = [env for env in envs if env not in have_seeds]
    makers = [last_name(origin) for env in envs for origin in program.origins_of(env.value)]
    is_vector = any(
        name in _VECTOR_MAKERS or name.startswith("Vec") or name.endswith("VecEnv")
        for name in makers
    )
    yield from _after(envs, ".seed({})" if is_vector else ".reset(seed={})", fault, program)


def _after(envs: list[ast.Assign], call: str, fault: Fault, program: Program) -> Iterator[Change]:
    choices = (
        seeds_at(env.value, fault, program, _FAMILY, _taken(program) + index)
        for index, env in enumerate(envs)
    )
    for seeds in islice(zip(*choices, strict=False), _TRIED):
        yield together(
            insert_after(env, text_of(env.targets[0]) + call.format(seed.text)) + seed.change
            for env, seed in zip(envs, seeds, strict=True)
        )


def _makings_of(node: ast.expr, program: Program) -> list[ast.Assign]:
    """List the statements that make what a variable holds. Of wrappers, the outermost counts."""
    found: dict[object, ast.Assign] = {}
    variables = [node]
    for variable in variables:
        for value in program.values_of(variable):
            made = parent(value)
            if isinstance(value, ast.Name | ast.Attribute) and value not in variables:
                variables.append(value)
            elif isinstance(value, ast.Call) and isinstance(made, ast.Assign):
                key = parent(made), text_of(made.targets[0])
                found[key] = max(found.get(key, made), made, key=span)
    return [made for made in found.values() if last_name(made.targets[0])]


def _resets(program: Program) -> list[ast.Call]:
    return [call for call in program.calls if last_name(call) == "reset"]


def _taken(program: Program) -> int:
    """Count the seeds that environments and spaces have, since all draw alike from one seed."""
    resets = [call for call in _resets(program) if "super()" not in text_of(call.func)]
    spaces = [call for call in program.calls if text_of(call.func).endswith("space.seed")]
    return sum(not lacks(call, "seed") for call in resets) + len(spaces)
