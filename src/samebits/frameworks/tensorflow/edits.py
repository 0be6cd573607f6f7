"""Changes to the source for the sources of chance that are TensorFlow's own."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import islice

from samebits.edits.change import Change, imported, together
from samebits.edits.editing import (
    add_arguments,
    argument,
    insert_before,
    remove_argument,
    replace,
    set_keywords,
    splice,
    wrap,
)
from samebits.edits.faults import Editor, Fault
from samebits.edits.parameters import Task, add_parameter, free_name, positional
from samebits.edits.pools.jobs import calls_in
from samebits.edits.seeds.new import own_seeds, seeds_for
from samebits.edits.start import at_start
from samebits.edits.syntax.names import last_name, qualified, unused_name
from samebits.edits.syntax.program import Program, loops_around
from samebits.edits.syntax.source import source_of, span, statement_of
from samebits.frameworks.tensorflow.sources import (
    GENERATOR,
    PYTHON_STAGE,
    STATEFUL_STAGE,
    UNORDERED_STAGE,
)

_OPTIONS = "deterministic", "experimental_deterministic"
_IMAGE_DRAWS = (
    *("brightness", "contrast", "crop", "flip_left_right", "flip_up_down"),
    *("hue", "jpeg_quality", "saturation"),
)
# Each has a twin whose name begins with `stateless_`.
_HAVE_TWINS = {
    *(f"tensorflow.image.random_{name}" for name in _IMAGE_DRAWS),
    *(f"tensorflow.random.{name}" for name in ("normal", "truncated_normal", "uniform")),
}
_MOST_DRAWS = 3  # beyond which the patch is no longer small
_SERIAL = (
    "the stage at {} now handles one element at a time, which is slower if the input is the "
    "bottleneck; to keep it parallel, give each element a seed of its own"
)


def _ordered(fault: Fault, program: Program) -> Iterator[Change]:
    for call in _stages_at(fault, program):
        if value := argument(call, "deterministic"):
            if isinstance(value, ast.Constant):
                yield remove_argument(call, value)
            yield replace(value, "True")
    if "with_options" in map(last_name, program.calls_at(fault.place)):
        for node in (node for source in program.sources.values() for node in source.nodes):
            if isinstance(node, ast.Assign) and last_name(node.targets[0]) in _OPTIONS:
                yield replace(node.value, "True")


def _without_state(fault: Fault, program: Program) -> Iterator[Change]:
    for call in _stages_at(fault, program):
        if last_name(call) == "map" and argument(call, "num_parallel_calls", 1):
            yield from _with_element_seeds(call, fault, program)
    yield from _serial(fault, program)


def _serial(fault: Fault, program: Program) -> Iterator[Change]:
    for call in _stages_at(fault, program):
        if value := argument(call, "num_parallel_calls", 1 if last_name(call) == "map" else None):
            # Without parallel calls, TensorFlow warns of `deterministic`.
            gone = filter(None, [value, argument(call, "deterministic")])
            change = together(remove_argument(call, each) for each in gone)
            yield change.noting(_SERIAL.format(fault.where))


def _with_element_seeds(call: ast.Call, fault: Fault, program: Program) -> Iterator[Change]:
    """Zip the elements with seeds that are new in each epoch, one for each random operation."""
    function = argument(call, "map_func", 0)
    if not (isinstance(call.func, ast.Attribute) and function):
        return
    if not ((task := _only_used_here(function, program)) and (draws := _draws_in(task, program))):
        return
    is_single, name = len(draws) == 1, unused_name(source_of(call), "element_seeds")
    seeds = free_name([task], *["seed"] * is_single, "seeds")
    change = add_parameter(task, seeds)
    for number, draw in enumerate(draws):
        change += _stateless(draw, seeds if is_single else f"{seeds}[{number}]")
    if len(positional(task)) > 1:
        before, after = ("(", ")") if function is task else ("", "")
        item = free_name([function], "item", "element")
        change += wrap(function, f"lambda {item}, {seeds}: {before}", f"{after}(*{item}, {seeds})")
    dataset = imported("tensorflow.data.Dataset")
    change += wrap(call.func.value, f"{dataset}.zip((", f", {name}))")
    batches = ".batch(2)" + f".batch({len(draws)})" * (not is_single)
    for seed in islice(seeds_for(statement_of(call), fault, program, "tf.data"), 2):
        made = f"{name} = {dataset}.random({seed.text}, rerandomize_each_iteration=True){batches}"
        yield change + insert_before(statement_of(call), made) + seed.change


def _only_used_here(function: ast.expr, program: Program) -> Task | None:
    if isinstance(function, ast.Lambda):
        return None if function.args.defaults or function.args.vararg else function
    for task in program.definitions_of(function):
        is_plain = not (task.args.defaults or task.args.vararg or task.args.kwonlyargs)
        if is_plain and program.mentions_of(task) == [function]:
            return task
    return None


def _draws_in(task: Task, program: Program) -> list[ast.Call]:
    """List a function's random operations, if each runs once and has a stateless twin."""
    calls = sorted(calls_in(task), key=span)
    draws = [call for call in calls if qualified(call) in _HAVE_TWINS]
    others = [call for call in calls if call not in draws]
    may_draw = any("random" in qualified(c) or program.definitions_of(c.func) for c in others)
    is_repeated = any(loops_around(draw)[:1] not in ([], [task]) for draw in draws)
    is_named = all(isinstance(draw.func, ast.Attribute) for draw in draws)
    return draws if is_named and len(draws) <= _MOST_DRAWS and not (may_draw or is_repeated) else []


def _stateless(draw: ast.Call, seed: str) -> Change:
    start = span(draw.func)[1] - len(last_name(draw))
    renamed = splice(source_of(draw), start, start, "stateless_")
    if ".image." in qualified(draw) or len(draw.args) < 2:
        return renamed + set_keywords(draw, seed=seed)
    old = argument(draw, "seed")
    renamed += remove_argument(draw, old) if old else Change()
    return renamed + wrap(draw.args[1], f"{seed}, ", "")  # the twin's second parameter


def _seeded_generator(fault: Fault, program: Program) -> Iterator[Change]:
    makers = [call for call in program.calls if "Generator.from_" in qualified(call)]
    is_alone = len(makers) < 2 and len({use.process for use in fault.uses}) < 2
    generator = imported("tensorflow.random.Generator")
    for call in program.calls_at(fault.place):
        if last_name(call) == "get_global_generator":
            seed = own_seeds(source_of(call).tree.body[0], program)[0]
            setter = imported("tensorflow.random.set_global_generator")
            yield from at_start(f"{setter}({generator}.from_seed({seed}))", fault, program)
        elif last_name(call) == "from_non_deterministic_state" and not call.args:
            # `from_seed` sets the counter, so two near seeds give one stream, shifted.
            is_plain = is_alone and program.runs_once(call)
            end, method = span(call.func)[1], "from_seed" if is_plain else "from_key_counter"
            change = splice(source_of(call), end - len(last_name(call)), end, method)
            rest = ["counter=[0, 0]", *['alg="philox"'] * (not call.keywords)] * (not is_plain)
            for new in seeds_for(call, fault, program, "tf.random.Generator"):
                keyword = "key=" if rest else "seed=" * bool(call.keywords)
                yield change + add_arguments(call, keyword + new.text, *rest) + new.change


def _stages_at(fault: Fault, program: Program) -> list[ast.Call]:
    """List a statement's calls. In a chain, that of the method on the fault's line comes first."""
    calls = program.calls_at(fault.place)
    line = fault.place and calls and source_of(calls[0]).format.line_of(fault.place)
    return sorted(calls, key=lambda call: call.func.end_lineno != line)


EDITORS: dict[str, Editor] = {
    UNORDERED_STAGE.name: _ordered,
    STATEFUL_STAGE.name: _without_state,
    PYTHON_STAGE.name: _serial,
    GENERATOR.name: _seeded_generator,
}
