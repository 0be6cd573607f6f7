"""The fused optimizers, as the same steps that the plain ones take."""

from __future__ import annotations

from collections.abc import Callable
from math import sqrt

from torch import Tensor

from samebits.frameworks.torch.arithmetic.dispatch import widened
from samebits.frameworks.torch.arithmetic.python_floats import power
from samebits.frameworks.torch.arithmetic.table import HANDLERS
from samebits.frameworks.torch.kernels.overrides import Arguments, Op
from samebits.probe.patches import Function


def _fused(update: Callable[[Arguments], None]) -> Function:
    """Make a handler from a function that is given one element of each of the call's lists."""

    def handle(op: Op, native: Function, arguments: Arguments) -> None:
        if arguments.found_inf is not None and arguments.found_inf.item():
            return
        lists = {name: x for name, x in arguments.items() if isinstance(x, list) and x}
        for position in range(len(arguments.self)):
            own: dict[str, Tensor] = {name: tensors[position] for name, tensors in lists.items()}
            wider = {name: widened(x) for name, x in own.items()}
            if arguments.grad_scale is not None:
                wider["grads"].div_(arguments.grad_scale)
            grad = -wider["grads"] if arguments.maximize else wider["grads"]
            update(arguments.but(**wider | {"grads": grad}, lr=float(arguments.lr)))
            for name, x in own.items():
                if wider[name] is not x:
                    x.copy_(wider[name])

    return handle


def _with_decay(a: Arguments) -> Tensor:
    return a.grads.add(a.self, alpha=a.weight_decay) if a.weight_decay else a.grads


def _adam(a: Arguments, grad: Tensor) -> None:
    step = a.state_steps.item()
    a.exp_avgs.lerp_(grad, 1 - a.beta1)
    squares = a.exp_avg_sqs.mul_(a.beta2).addcmul_(grad, grad, value=1 - a.beta2)
    if a.amsgrad:
        squares = a.max_exp_avg_sqs.copy_(a.max_exp_avg_sqs.maximum(squares))
    divisor = squares.sqrt().div_(sqrt(1 - power(a.beta2, step))).add_(a.eps)
    a.self.addcdiv_(a.exp_avgs, divisor, value=-a.lr / (1 - power(a.beta1, step)))


def _adamw(a: Arguments) -> None:
    a.self.mul_(1 - a.lr * a.weight_decay)
    _adam(a, a.grads)


def _sgd(a: Arguments) -> None:
    grad, velocity = _with_decay(a), a.momentum_buffer_list
    if a.momentum:
        if a.is_first_step:
            velocity.copy_(grad)
        else:
            velocity.mul_(a.momentum).add_(grad, alpha=1 - a.dampening)
        grad = grad.add(velocity, alpha=a.momentum) if a.nesterov else velocity
    a.self.add_(grad, alpha=-a.lr)


def _adagrad(a: Arguments) -> None:
    grad, rate = _with_decay(a), a.lr / (1 + (a.state_steps.item() - 1) * a.lr_decay)
    a.self.addcdiv_(grad, a.state_sums.addcmul_(grad, grad).sqrt().add_(a.eps), value=-rate)


HANDLERS.update(
    _fused_adam=_fused(lambda a: _adam(a, _with_decay(a))),
    _fused_adamw=_fused(_adamw),
    _fused_sgd=_fused(_sgd),
    _fused_adagrad=_fused(_adagrad),
)
