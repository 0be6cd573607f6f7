"""Elementary functions and activations. Each tensor operation in a formula is itself invariant."""

from __future__ import annotations

from collections.abc import Callable
from math import inf, nan, pi

import torch
from torch import Tensor, where

from samebits.frameworks.torch.arithmetic.elementwise import MAKE_FLOATS, Loop, formula, use_loops
from samebits.frameworks.torch.arithmetic.loops import apply
from samebits.frameworks.torch.arithmetic.table import ELEMENTWISE, HANDLERS, replaces
from samebits.frameworks.torch.kernels.catalogue import only_if
from samebits.frameworks.torch.kernels.overrides import Arguments, Op, deliver
from samebits.probe.patches import Function

_LN2, _LOG_ROOT_TWO_PI = 0.6931471805599453, 0.9189385332046728
_BERNOULLI = 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6  # B2, B4, ...
_SHIFT = 10  # from where the series in these numbers are exact enough


def _in_float64(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda *operands: function(*(torch.as_tensor(x, dtype=torch.float64) for x in operands))


def _hypot(a: Tensor, b: Tensor) -> Tensor:
    large, small = a.abs().maximum(b.abs()), a.abs().minimum(b.abs())
    length = where(large == 0, 0, large * (1 + (small / large) ** 2).sqrt())
    return where(a.isinf() | b.isinf(), inf, length)


def _sinh(x: Tensor) -> Tensor:
    grown, half = x.abs().expm1(), (x.abs() / 2).exp()
    return where(x.abs() < 20, (grown + grown / (grown + 1)) / 2, half / 2 * half).copysign(x)


def _cosh(x: Tensor) -> Tensor:
    half = (x / 2).exp()
    return half / 2 * half + 0.5 / half / half


def _asinh(x: Tensor) -> Tensor:
    size = x.abs()
    near = (size + size * size / (1 + (1 + size * size).sqrt())).log1p()
    return where(size < 1e9, near, size.log() + _LN2).copysign(x)


def _acosh(x: Tensor) -> Tensor:
    return where(x < 1e9, (x - 1 + (x - 1).sqrt() * (x + 1).sqrt()).log1p(), x.log() + _LN2)


def _logaddexp(a: Tensor, b: Tensor) -> Tensor:
    return a.maximum(b) + where(a == b, 0, -(a - b).abs()).exp().log1p()


def _series(z: Tensor, coefficient: Callable[[float, int], float]) -> Tensor:
    """Sum coefficient(B(n), n) / z^n over the even n."""
    total, inverse = torch.zeros_like(z), 1 / (z * z)
    for position, number in reversed(list(enumerate(_BERNOULLI, 1))):
        total = (total + coefficient(number, 2 * position)) * inverse
    return total


def _gamma_parts(x: Tensor) -> tuple[list[Tensor], Tensor, Tensor]:
    """Return the steps from x, or from 1 - x if x is negative, the end of them, and pi x."""
    start = where(x < 0, 1 - x, x)
    return [start + n for n in range(_SHIFT)], start + _SHIFT, pi * (x - x.round())


def _lgamma(x: Tensor) -> Tensor:
    steps, z, angle = _gamma_parts(x)
    y = (z - 0.5) * z.log() - z + _LOG_ROOT_TWO_PI + z * _series(z, lambda b, n: b / n / (n - 1))
    y = where((x == 1) | (x == 2), 0, y - sum(step.log() for step in steps))
    return where(x.isinf(), inf, where(x < 0, (pi / angle.sin().abs()).log() - y, y))


def _digamma(x: Tensor) -> Tensor:
    steps, z, angle = _gamma_parts(x)
    y = z.log() - 0.5 / z - _series(z, lambda b, n: b / n) - sum(1 / step for step in steps)
    reflected = where(angle == 0, nan, y - pi / angle.tan())
    return where(x == 0, -1 / x, where(x < 0, reflected, y))


def _trigamma(x: Tensor) -> Tensor:
    steps, z, angle = _gamma_parts(x)
    y = (1 + 0.5 / z + _series(z, lambda b, n: b)) / z + sum(1 / step**2 for step in steps)
    return where(x < 0, (pi / angle.sin()) ** 2 - y, y)


_COMPOSED: dict[str, Callable[..., Tensor]] = {
    "acos": lambda x: ((1 - x) * (1 + x)).sqrt().atan2(x),
    "acosh": _acosh,
    "asin": lambda x: x.atan2(((1 - x) * (1 + x)).sqrt()),
    "asinh": _asinh,
    "atan": lambda x: apply("atan2", x, 1),
    "atanh": lambda x: ((2 * x.abs() / (1 - x.abs())).log1p() / 2).copysign(x),
    "cosh": _cosh,
    "digamma": _digamma,
    "exp2": lambda x: apply("pow", 2, x),
    "hypot": _hypot,
    "lgamma": _lgamma,
    "logaddexp": _logaddexp,
    "logaddexp2": lambda a, b: _logaddexp(a * _LN2, b * _LN2) / _LN2,
    "sinc": lambda x: where(x == 0, 1, (pi * x).sin() / (pi * x)),
    "sinh": _sinh,
    "special_entr": lambda x: where(x == 0, 0, where(x < 0, -inf, -x * x.log())),
    "special_xlog1py": lambda a, b: where((a == 0) & ~b.isnan(), 0, a * b.log1p()),
    "tan": lambda x: x.sin() / x.cos(),
    "xlogy": lambda a, b: where((a == 0) & ~b.isnan(), 0, a * b.log()),
}
_LOOPS = "atan2 cos erf erfc erfinv exp expm1 log log10 log1p log2 sin tanh".split()  # noqa: SIM905
ELEMENTWISE.update({name: _in_float64(function) for name, function in _COMPOSED.items()})
use_loops(*_LOOPS, "silu", "sigmoid_backward", "silu_backward", "tanh_backward")
MAKE_FLOATS.update(
    _COMPOSED.keys() - {"hypot", "logaddexp", "logaddexp2"}, _LOOPS, ["logit", "polygamma"]
)


@formula("polygamma")
def _polygamma(n: int, x: Tensor) -> Tensor:
    only_if(n in (0, 1))
    return (_trigamma if n else _digamma)(x.double())


@formula("logit")
def _logit(x: Tensor, eps: float | None) -> Tensor:
    x = (x if eps is None else x.clamp(eps, 1 - eps)).double()
    return (x / (1 - x)).log()


@formula("logit_backward")
def _logit_backward(grad: Tensor, x: Tensor, eps: float | None) -> Tensor:
    low, outside = (0, nan) if eps is None else (eps, 0)
    return where((x < low) | (x > 1 - low), outside, grad / (x * (1 - x)))


@replaces("polar", table=HANDLERS)
def _polar(op: Op, native: Function, arguments: Arguments) -> Tensor:
    length, angle = arguments.abs, arguments.angle
    only_if(length.dtype == angle.dtype and length.dtype in (torch.float32, torch.float64))
    return deliver(op, arguments, torch.complex(length * angle.cos(), length * angle.sin()))


def _gelu(suffix: str) -> Callable[..., Loop]:
    def choose(*arguments: Tensor | str) -> Loop:
        *operands, approximation = arguments
        only_if(approximation in ("none", "tanh"))
        return "gelu" + "_tanh" * (approximation == "tanh") + suffix, tuple(operands), 0.0  # type: ignore[arg-type]

    return choose


def _softplus(x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    return where(x * beta > threshold, x, (x * beta).exp().log1p() / beta)


def _mish_backward(grad: Tensor, x: Tensor) -> Tensor:
    t = _softplus(x).tanh()
    return grad * (t + x * x.sigmoid() * (1 - t * t))


def _elu_backward(
    grad: Tensor, alpha: float, scale: float, input_scale: float, is_result: bool, x: Tensor
) -> Tensor:
    only_if(alpha >= 0 or not is_result)
    below = x + alpha * scale if is_result else (x * input_scale).exp() * (alpha * scale)
    return where(x <= 0, grad * input_scale * below, grad * scale)


def _leaky_relu_backward(grad: Tensor, x: Tensor, slope: float, is_result: bool) -> Tensor:
    only_if(slope >= 0 or not is_result)
    return where(x > 0, grad, grad * slope)


def _softshrink(x: Tensor, size: float) -> Tensor:
    only_if(size >= 0)
    return x - x.clamp(-size, size)


ELEMENTWISE.update(
    elu=lambda x, alpha, scale, by: where(x <= 0, (x * by).expm1() * (alpha * scale), x * scale),
    elu_backward=_elu_backward,
    gelu=_gelu(""),
    gelu_backward=_gelu("_backward"),
    hardshrink=lambda x, size: where(x.abs() <= size, 0, x),
    hardshrink_backward=lambda grad, x, size: where(x.abs() <= size, 0, grad),
    hardsigmoid=lambda x: (x + 3).clamp_(0, 6).div_(6),
    hardsigmoid_backward=lambda grad, x: where(x.abs() < 3, grad / 6, 0),
    hardswish=lambda x: (x + 3).clamp_(0, 6).mul_(x).div_(6),
    hardswish_backward=lambda g, x: where(x <= -3, 0, where(x < 3, g * (x / 3 + 0.5), g)),
    hardtanh_backward=lambda grad, x, low, high: where((x <= low) | (x >= high), 0, grad),
    leaky_relu=lambda x, slope: where(x > 0, x, x * slope),
    leaky_relu_backward=_leaky_relu_backward,
    mish=lambda x: x * _softplus(x).tanh(),
    mish_backward=_mish_backward,
    softplus=_softplus,
    softplus_backward=lambda g, x, beta, top: where(x * beta > top, g, g * (x * beta).sigmoid()),
    softshrink=_softshrink,
    softshrink_backward=lambda grad, x, size: where(x.abs() <= size, 0, grad),
)


@replaces("log_sigmoid_forward")
def _log_sigmoid(x: Tensor) -> tuple[Tensor, Tensor]:
    small = (-(x := x.contiguous()).abs()).exp()
    return x.clamp(max=0) - small.log1p(), small


@replaces("log_sigmoid_backward")
def _log_sigmoid_backward(grad: Tensor, x: Tensor, small: Tensor) -> Tensor:
    return grad * (-x).sigmoid()


@replaces("glu")
def _glu(x: Tensor, dim: int) -> Tensor:
    only_if(x.dim() and x.shape[dim] % 2 == 0)
    values, gates = x.chunk(2, dim)
    return values * gates.sigmoid()


@replaces("glu_backward")
def _glu_backward(grad: Tensor, x: Tensor, dim: int) -> Tensor:
    values, gates = x.chunk(2, dim)
    opening = gates.sigmoid()
    return torch.cat([grad * opening, apply("sigmoid_backward", grad * values, opening)], dim)
