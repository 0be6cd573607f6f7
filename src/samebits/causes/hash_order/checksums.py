"""Puts a checksum that is the same in every process in the place of `hash()`."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from samebits.edits.change import Change, imported, together
from samebits.edits.editing import operand, replace, wrap
from samebits.edits.seeds.parts import is_seed
from samebits.edits.syntax.flow import ends_of
from samebits.edits.syntax.names import last_name, qualified
from samebits.edits.syntax.program import Program
from samebits.edits.syntax.source import function_of, parent, source_of, text_of

# What goes around a value to make bytes of it, and around those to make a number.
_Form = tuple[str, str]
_TEXT, _BYTES, _ANY = ("", ".encode()"), ("", ""), ("repr(", ").encode()")
_SET = "repr(sorted(", ")).encode()"
_NARROW = imported("zlib.crc32"), "", ""
_WIDE = "int.from_bytes", f"{imported('hashlib.sha256')}(", ').digest()[:8], "big", signed=True'
_FORMS = {
    **dict.fromkeys(("encode", "tobytes", "bytes", "read_bytes"), _BYTES),
    "frozenset": _SET,
    "str": _TEXT,
    "tuple": _ANY,
}


def checksums(expressions: list[ast.expr], program: Program) -> Iterator[Change]:
    """Yield changes for every `hash` among these expressions. Text is the likeliest argument."""
    names = [each for each in expressions if _is_hash(each)]
    for guess in (_TEXT, _ANY, _SET) if names else ():
        yield together(_replaced(name, guess, program) for name in names)


def _is_hash(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and node.id == "hash" and qualified(node) == "hash"


def _replaced(name: ast.expr, guess: _Form, program: Program) -> Change:
    call = parent(name)
    if not (isinstance(call, ast.Call) and call.func is name and call.args):  # as in `key=hash`
        function, start, end = _WIDE
        return replace(name, f"lambda value: {function}({start}{'value'.join(guess)}{end})")
    value = call.args[0]
    function, start, end = _NARROW if _is_crc_enough(call, program) else _WIDE
    before, after = _form_of(value, program) or guess
    is_whole = operand(value) == text_of(value) or isinstance(value, ast.JoinedStr)
    if (before, after) == _TEXT and not is_whole:
        before, after = "(", f"){after}"
    return replace(name, function) + wrap(value, start + before, after + end)


def _form_of(value: ast.expr, program: Program) -> _Form | None:
    """Return how to make bytes of a value, if the source shows its type."""
    forms: set[_Form | None] = set()
    for each in program.origins_of(value):
        if isinstance(each, ast.Tuple):
            forms.add(_ANY)
        elif isinstance(each, ast.JoinedStr):
            forms.add(_TEXT)
        elif isinstance(each, ast.Constant):
            forms.add(_FORMS.get(type(each.value).__name__, _ANY))
        elif not program.values_of(each):
            forms.add(_FORMS.get(last_name(each)) if isinstance(each, ast.Call) else None)
    return forms.pop() if len(forms) == 1 else _ANY if _ANY in forms else None


def _is_crc_enough(call: ast.Call, program: Program) -> bool:
    """Whether only the low 32 bits are used, and nothing needs two hashes to be independent.

    A CRC is linear, so those of one text under two salts fall into related buckets.
    """
    ends = ends_of(call, program)
    if is_seed(call, program) and not any(_needs_high_bits(end) for end in ends):
        return True
    scope = function_of(call) or source_of(call).tree
    is_salted = isinstance(call.args[0], ast.Tuple | ast.JoinedStr | ast.BinOp)
    is_alone = sum(map(_is_hash, ast.walk(scope))) == 1
    return is_alone and not is_salted and bool(ends) and all(map(_is_reduced, ends))


def _is_reduced(node: ast.AST) -> bool:
    match above := parent(node):
        case ast.Call() if qualified(above) == "abs":
            return _is_reduced(above)
        case ast.BinOp(left, ast.Mod() | ast.BitAnd(), right) if left is node:
            return not _is_large(right)
    return False


def _needs_high_bits(node: ast.AST) -> bool:
    return isinstance(getattr(parent(node), "op", None), ast.RShift | ast.FloorDiv | ast.Div)


def _is_large(node: ast.expr) -> bool:
    """Whether a modulus or a mask is written as a number of more than 32 bits."""
    match node:
        case ast.Constant(int(number)):
            return number > 2**32
        case ast.BinOp(ast.Constant(int(base)), ast.Pow(), ast.Constant(int(power))):
            return bool(base ** min(power, 64) > 2**32)
        case ast.BinOp(_, ast.LShift(), ast.Constant(int(bits))):
            return bits > 32
        case ast.BinOp(left, _, right):
            return _is_large(left) or _is_large(right)
    return qualified(node) == "sys.maxsize"
