"""Changes that sort a directory's entries as they are listed. A shuffle that follows stays."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from samebits.edits.change import Change, together
from samebits.edits.editing import argument, insert_after, insert_before, replace, wrap
from samebits.edits.faults import Fault
from samebits.edits.sorting import is_order_lost, is_split_by_position, sort
from samebits.edits.syntax.flow import ends_of, reads_of
from samebits.edits.syntax.names import last_name, qualified, unused_name
from samebits.edits.syntax.program import Program
from samebits.edits.syntax.source import ancestors, parent, source_of

_LISTINGS = {
    *("listdir", "scandir", "glob", "iglob", "rglob", "iterdir", "ls"),
    *("Glob", "ListDirectory"),  # of TensorFlow 1
}
_WALKS = "walk", "fwalk", "Walk"
_SLICED = (
    "warning: the sorted listing is sliced, so like names fall into one part: "
    "shuffle it first if that is a split"
)
_BY_NAME = "lambda entry: entry.name"  # a `DirEntry` has no order


def changes(fault: Fault, program: Program) -> Iterator[Change]:
    """Yield a change that sorts all the line's listings, and then one for each alone."""
    # A lazy listing is read at the line that goes through it, not at the one that asks for it.
    here, found = program.expressions_at(fault.place), []
    for nodes in here, [part for each in here for part in _behind(each, program)]:
        calls = (node for node in dict.fromkeys(nodes) if isinstance(node, ast.Call))
        found = list(filter(None, (_sorted(call, program) for call in calls)))
        yield from [together(found), *found] if found else []
        if found:
            return


def _behind(node: ast.expr, program: Program) -> list[ast.AST]:
    return [part for origin in program.origins_of(node)[1:] for part in ast.walk(origin)]


def _sorted(call: ast.Call, program: Program) -> Change | None:
    name = qualified(call).rpartition(".")[2] or last_name(call)
    if program.definitions_of(call.func) and not qualified(call):
        return None
    if name in _WALKS and qualified(call) != "ast.walk":
        return _sorted_walk(call, program)
    if name not in _LISTINGS or is_order_lost(call):
        return None
    key, ends = _BY_NAME * (name == "scandir"), ends_of(call, program)
    if isinstance(parent(call), ast.withitem) or any(_is_given_to(e, "close") for e in ends):
        used = (end for end in ends if not isinstance(parent(end), ast.Attribute))
        return together(sort(end, key) for end in used)
    if any(end is not call and _is_given_to(end, "next", "islice") for end in ends):
        return wrap(call, "iter(sorted(", f", key={key}" * bool(key) + "))")  # it keeps its place
    return sort(call, key) + Change(notes=(_SLICED,) * is_split_by_position(call, program))


def _is_given_to(node: ast.expr, *names: str) -> bool:
    return last_name(parent(node) or node) in names


def _sorted_walk(call: ast.Call, program: Program) -> Change | None:
    changes = [_walk_at(end, call, program) for end in ends_of(call, program)]
    return together(filter(None, changes)) if any(changes) else None


def _walk_at(node: ast.expr, call: ast.Call, program: Program) -> Change | None:
    """Sort the folders that a walk visits, and the lists that are used of what it gives."""
    while last_name(above := parent(node) or node) == "tqdm" and isinstance(above, ast.Call):
        node = above
    if isinstance(above, ast.Call) and qualified(above) == "next":  # only the top folder
        match outer := parent(above):
            case ast.Subscript():
                return sort(outer)
            case ast.Assign([ast.Tuple([_, *lists])]):
                names = [n.id for n in lists if isinstance(n, ast.Name) and _uses(n, program)]
                return insert_after(outer, "\n".join(f"{name}.sort()" for name in names))
        return None
    is_upward = getattr(argument(call, "topdown", 1), "value", True) is False
    # A folder's path sorts before its subfolders', so either direction is kept.
    whole = wrap(node, "sorted(", ", reverse=True" * is_upward + ")")
    match above:
        case ast.For(ast.Tuple([_, ast.Name() as folders, ast.Name() as files, *_])):
            return _sorted_in_loop(above, folders, files, whole if is_upward else None, program)
        case ast.For(ast.Name(step)) if not is_upward:
            return insert_before(above.body[0], f"{step}[1].sort()\n{step}[2].sort()")
        case ast.comprehension(ast.Tuple([_, *lists])):
            return sum((sort(use) for each in lists for use in _uses(each, program)), whole)
    return whole


def _sorted_in_loop(
    loop: ast.For, folders: ast.Name, files: ast.Name, whole: Change | None, program: Program
) -> Change:
    change, names = whole or Change(), []
    if whole:
        names += [folders.id] * bool(_uses(folders, program))
    elif folders.id == "_":
        names.append(unused_name(source_of(loop), "dirs", "folders"))
        change += replace(folders, names[0])
    elif not _is_sorted_in(loop, folders):
        names.append(folders.id)  # in place, which the walk then follows
    if _uses(files, program) and not _is_sorted_in(loop, files):
        names.append(files.id)
    lines = "\n".join(f"{name}.sort()" for name in names)
    return change + insert_before(loop.body[0], lines) if names else change


def _uses(target: ast.expr, program: Program) -> list[ast.expr]:
    """List the reads of one of a walk's lists to which its order can matter."""
    loop = next((a for a in ancestors(target) if isinstance(a, ast.For)), None)
    reads = reads_of(target, program) if isinstance(target, ast.Name) else []
    return [e for e in reads if not is_order_lost(e) and (not loop or loop in ancestors(e))]


def _is_sorted_in(loop: ast.For, target: ast.Name) -> bool:
    return any(ast.unparse(each) == f"{target.id}.sort()" for each in loop.body)
