"""One small program for each of PyTorch's main features: python features.py [NAME...]

It knows nothing of samebits, and prints a line for each with all that the feature gave.
"""

import copy
import enum
import io
import pickle
import tempfile
import threading
import typing

import numpy as np
import torch
import torch.nn.functional as F
from showing import PROGRAMS, main, program
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only


def network():
    return nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))


def train(model, x=None, optimizer=None):
    x = torch.randn(6, 4) if x is None else x
    optimizer = optimizer or torch.optim.SGD(model.parameters(), lr=0.1)
    losses = []
    for _ in range(2):
        optimizer.zero_grad()
        loss = model(x).square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses, list(model.parameters())


def reloaded(value, save=torch.save, load=torch.load, **options):
    save(value, file := io.BytesIO())
    return load(io.BytesIO(file.getvalue()), **options)


class Allocating(nn.Module):
    """It calls what a probe would wrap."""

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)

    def forward(self, x):
        first = torch.empty_like(x).copy_(self.linear(x))
        second = x.new_empty((x.shape[0], 4)).fill_(2.0)
        return first * second + torch.empty((x.shape[0], 4)).zero_()


@program
def default_device():
    with torch.device("meta"):
        made = [torch.empty(2), torch.empty_strided((2,), (1,)), torch.empty_permuted((2,), (0,))]
        made += [nn.Linear(2, 2).weight, torch.Tensor(2), torch.FloatTensor(2), torch.rand(2)]
    torch.set_default_device("meta")
    try:
        made += [torch.empty(2), torch.empty(2, device="cpu"), nn.Conv1d(2, 2, 1).weight]
        values = torch.ones(3, 4, device="cpu").t().cumsum(0)
        shown = repr(values), values.tolist(), torch.rand(2, device="cpu")
    finally:
        torch.set_default_device(None)
    return [tensor.device for tensor in made], shown


@program
def meta_model_made_real():
    with torch.device("meta"):
        model = network()
        shape = model(torch.ones(3, 4)).shape
    model.to_empty(device="cpu").load_state_dict(network().state_dict(), assign=True)
    skipped = nn.utils.skip_init(nn.Linear, 4, 4)
    return shape, train(model), skipped.weight.shape, repr(torch.ones(2, device="meta"))


@program
def default_type():
    torch.set_default_dtype(torch.float64)
    try:
        made = torch.empty(1).dtype, torch.Tensor(1).dtype, train(network())
    finally:
        torch.set_default_tensor_type(torch.FloatTensor)
    return made, torch.empty(1).dtype


@program
def legacy_types():
    x, kind = torch.ones(2), torch.LongTensor
    asked = isinstance(x, torch.FloatTensor), kind.dtype, kind.is_cuda, repr(kind), kind.__name__
    converted = x.type(kind), x.type("torch.LongTensor"), nn.Linear(1, 1).type(torch.DoubleTensor)
    made = kind([1]), torch.FloatTensor(x), x.new([3]), torch.Tensor(np.ones(2, "f")), x.new()
    kept = pickle.loads(pickle.dumps(kind)) is kind, copy.deepcopy(kind) is kind
    optional = kind | None, issubclass(kind, kind), kind in torch._tensor_classes
    return asked, converted[:2], converted[2].bias, made, kept, repr(optional), x.is_set_to(x)


@program
def lazy_modules():
    def lazy():
        return nn.Sequential(nn.LazyConv1d(2, 1), nn.LazyBatchNorm1d(), nn.LazyLinear(3))

    model = lazy()
    before = repr(model), repr(model[0].weight), len(set(model.parameters()))
    twin, state = lazy().double(), reloaded(model.state_dict(), weights_only=False)
    trained = train(model, torch.randn(6, 2, 4))
    twin.load_state_dict(model.state_dict())
    return before, list(state), trained, twin.state_dict()


@program
def lazy_module_called():
    return nn.LazyLinear(2)(torch.ones(3))


@program
def lazy_module_never_called():
    model = network()
    model[0].spare = nn.LazyLinear(2)
    return train(model)[0]


@program
def traced():
    def flatten(x):
        padded = x.new_empty(x.size(0), 4).fill_(1)
        return torch.empty(x.shape[0], 4).copy_(x.view(x.size(0), -1)) * padded

    function = torch.jit.trace(flatten, torch.ones(5, 2, 2))
    model = reloaded(
        torch.jit.trace(Allocating(), torch.ones(5, 4)), torch.jit.save, torch.jit.load
    )
    return function(torch.ones(7, 2, 2)), function.code, model.code, train(model)


@program
def traced_with_reads_and_draws():
    def scaled(x):
        y = F.dropout(x.t().contiguous().t(), 0.5) * float(x.sum()) + len(x.tolist())
        return y.index_add(0, torch.tensor([0, 0]), y).cumsum(0) + torch.Tensor(3).zero_()

    function = torch.jit.trace(scaled, torch.ones(2, 3), check_trace=False)
    return function.code, function(torch.ones(2, 3))


@program
def traced_layers():
    layers = (
        nn.Conv1d(2, 2, 1),
        nn.BatchNorm1d(2),
        nn.TransformerEncoderLayer(4, 2, 8),
        nn.GRU(4, 4),
    )
    model = torch.jit.trace(nn.Sequential(*layers).eval(), torch.ones(3, 2, 4), check_trace=False)
    kinds = [node.kind() for node in model.inlined_graph.nodes()]
    return kinds, model(torch.randn(5, 2, 4)), torch.jit.freeze(model)(torch.randn(5, 2, 4))


@program
def traced_sizes():
    def function(x):
        rows, columns = x.shape
        sizes = torch.stack([torch.as_tensor(rows), torch.as_tensor(columns)])
        scale = (rows * columns) ** 0.5 / max(rows, 1) + columns // 2 - rows % 2 + (rows == 2)
        larger = F.interpolate(x[None, None], size=(rows * 2, columns + 1), mode="bilinear")
        return x[: rows - 1] * scale, sizes, larger, torch.arange(columns).expand(rows, -1)

    traced = torch.jit.trace(function, torch.ones(2, 3))
    return traced.code, traced(torch.randn(4, 5))


class Box:
    def __init__(self, x: torch.Tensor):
        self.x = x

    def doubled(self):
        return self.x * 2


class Options(typing.NamedTuple):
    gain: float


class Colour(enum.Enum):
    RED = 1


@program
def scripted_class():
    def shifted(x):
        return Box(x).doubled() + 1

    return torch.jit.script(shifted)(torch.ones(2))


@program
def scripted():
    def shifted(x: torch.FloatTensor, colour: Colour) -> torch.Tensor:
        total = Box(x).doubled() * Options(2.0).gain + torch.empty_like(x).zero_()
        for size in [len(x), x.numel() - 1]:
            total += size * float(x.sum().item()) + colour.value
        return torch.jit.wait(torch.jit.fork(torch.neg, total))

    function, model = torch.jit.script(shifted), torch.jit.script(Allocating())
    return [function(torch.ones(2), Colour.RED) for _ in range(3)], model.code, train(model)


@program
def scripted_layers():
    model = torch.jit.script(nn.Sequential(nn.TransformerEncoderLayer(4, 2, 8), nn.Linear(4, 1)))
    x = torch.randn(3, 2, 4)
    return train(model, x), train(model, x), torch.jit.script(nn.Sequential(nn.Conv1d(2, 2, 1)))(x)


@program
def fx():
    model = torch.fx.symbolic_trace(nn.Sequential(Allocating(), nn.ReLU()))
    targets = [node.target for node in model.graph.nodes]
    found = torch.empty_like in targets, any(target is torch.empty_like for target in targets)
    again = pickle.loads(pickle.dumps(model))
    return model.code, found, torch.fx.Interpreter(model).run(torch.ones(2, 4)), train(again)


@program
def make_fx():
    from torch.fx.experimental.proxy_tensor import make_fx

    def function(x):
        return torch.empty_like(x).copy_(x).t().reshape(-1).cumsum(0) + x.new_empty(1).zero_()

    modes = "real", "fake", "symbolic"
    graphs = [make_fx(function, tracing_mode=mode)(torch.ones(2, 3)) for mode in modes]
    return [(graph.code, graph(torch.ones(2, 3))) for graph in graphs]


def exported(strict):
    x, shapes = torch.randn(3, 4), [{0: torch.export.Dim("batch")}]
    whole = torch.export.export(Allocating(), (x,), dynamic_shapes=shapes, strict=strict)
    whole = reloaded(whole.run_decompositions(), torch.export.save, torch.export.load)
    return [str(node.target) for node in whole.graph.nodes], whole.module()(torch.randn(5, 4))


PROGRAMS["export"] = lambda: exported(strict=False)
PROGRAMS["strict_export"] = lambda: exported(strict=True)


@program
def compiled():
    def on_meta(x):
        with torch.device("meta"):
            return x + 1, torch.empty(2)

    model = torch.compile(Allocating(), backend="aot_eager", fullgraph=True, dynamic=True)
    return train(model), torch.compile(on_meta, backend="eager")(torch.ones(2))[1].device


@program
def compiled_reads():
    def function(x):
        y = torch.FloatTensor([1, 2]) + torch.Tensor([3, 4]) + x.new_empty(2).zero_()
        return y * x.sum().item() + len(x.tolist()) + torch.from_numpy(x.numpy() * 2)

    return torch.compile(function, backend="eager")(torch.ones(2))


@program
def compiled_whole():
    def function(x):
        legacy = torch.FloatTensor([1, 2]) + x.type(torch.DoubleTensor) + torch.Tensor([3, 4])
        legacy = legacy * isinstance(x, torch.FloatTensor) + x.new([1, 2])
        legacy = legacy * len(x.type())
        blank = np.empty(2), np.empty_like(x.numpy())
        return legacy * x.sum().item() + x.long().tolist()[0] + len(blank[0]) + len(blank[1])

    return torch.compile(function, backend="eager", fullgraph=True)(torch.ones(2))


@program
def compiled_backward():
    model = network()
    loss = torch.compile(lambda x: model(x).to(next(model.parameters()).dtype), backend="eager")
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="eager")):
        loss(torch.randn(2, 4)).sum().backward()
    return model[0].weight.grad


@program
def export_of_reads():
    class Reading(nn.Module):
        def forward(self, x):
            return x * x.sum().item() + x.long().tolist()[0] + torch.empty(2).zero_()

    whole = torch.export.export(Reading(), (torch.ones(2),))
    return str(whole.graph), whole.module()(torch.randn(2))


@program
def onnx_graph():
    model = nn.Sequential(nn.Conv1d(2, 2, 1), nn.ConvTranspose1d(2, 2, 1), nn.Flatten(0, 1))
    graph, out = torch.jit._get_trace_graph(model.append(Allocating()), torch.ones(1, 2, 4))
    return [node.kind() for node in graph.nodes()], out


@program
def packaged():
    from torch import package

    with package.PackageExporter(file := io.BytesIO()) as exporter:
        exporter.extern("**")
        exporter.save_pickle("model", "model.pkl", network())
    importer = package.PackageImporter(io.BytesIO(file.getvalue()))
    return train(nn.DataParallel(importer.load_pickle("model", "model.pkl")))


@program
def subclass_constructors():
    class Named:
        def __init__(self, values):
            self.label = f"{len(values)} values"

    class Both(torch.Tensor, Named):
        pass

    class Shaped(nn.Parameter):
        shape = property(lambda self: "secret")

    class Sized(torch.Tensor):
        def __new__(cls, size):
            return super().__new__(cls, size).zero_()

    leaf = torch.ones(2, requires_grad=True)
    Tagged(leaf * 2).sum().backward()
    shaped = Shaped(torch.ones(2))
    shaped.square().sum().backward()
    torch.optim.SGD([shaped], lr=0.1).step()
    return Both([1.0]).label, Sized(2).tolist(), leaf.grad, shaped.data, Tagged(leaf).is_leaf


@program
def compiled_tables():
    model, box, x = network(), Box(torch.ones(1)), torch.randn(3, 4)
    gains = {model[0]: 2.0, model[0].weight: 3.0, box: 4.0}

    def function(x):
        seen = {layer for layer in model if layer in gains}
        return model(x) * gains[model[0]] * gains[model[0].weight] * gains[box] * len(seen)

    optimizer = torch.optim.Adam(model.parameters())
    torch.compile(function, backend="eager", fullgraph=True)(x).sum().backward()
    torch.compile(optimizer.step, backend="eager")()
    return list(model.parameters())


@program
def control_flow():
    from torch.nn.attention.flex_attention import flex_attention

    x = torch.randn(3, requires_grad=True)
    y = torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (x,))
    counted = torch.while_loop(lambda n: n < 3, lambda n: (n + 1,), (torch.tensor(0),))
    q = torch.randn(1, 1, 4, 8)
    attended = flex_attention(q, q, q, lambda score, b, h, i, j: score + i - j)
    return torch.autograd.grad(y.sum(), x), counted, attended


@program
def fake_tensors():
    from torch._subclasses import FakeTensorMode

    with FakeTensorMode():
        model = network()
        model(torch.empty(3, 4)).sum().backward()
        torch.optim.Adam(model.parameters()).step()
        return repr(model[0].weight.grad), repr(torch.empty(2).resize_(5)), repr(torch.Tensor(2))


@program
def functorch():
    from torch import func

    model, x = Allocating(), torch.randn(3, 4)
    weights = dict(model.named_parameters())

    def loss(weights, x):
        return func.functional_call(model.linear, weights, (x,)).square().sum()

    def curved(x):
        return (torch.empty_like(x).copy_(x).sin() * x.new_empty(4).fill_(2)).cumsum(0)

    each = func.vmap(func.grad(loss), (None, 0))(dict(model.linear.named_parameters()), x)
    drawn = func.vmap(lambda row: F.dropout(row), randomness="different")(x)
    derived = func.jacrev(curved)(x[0]), func.jacfwd(curved)(x[0]), func.vmap(curved)(x)
    second = func.hessian(lambda x: x.sin().sum())(x[0]), func.linearize(torch.sin, x)[1](x)
    pure = func.functionalize(lambda x: curved(x.clone().add_(1)))(x[0])
    return each, drawn, derived, second, pure, func.functional_call(model, weights, x)


@program
def allocation_inside_vmap():
    return torch.vmap(lambda row: torch.empty_like(row).copy_(row))(torch.randn(2, 3))


@program
def attention_inside_transforms():
    def attend(x):
        return F.scaled_dot_product_attention(x, x, x)[..., torch.tensor([0, 0])].sum()

    x = torch.randn(2, 1, 2, 4, 8)
    return torch.func.grad(attend)(x[0]), torch.vmap(torch.func.grad(attend))(x)


@program
def reads_inside_transforms():
    seen = []

    def function(x):
        seen.append(repr(x))
        return x.square().sum()

    def branching(x):
        seen.append(x.sum().item())
        return x.sum() if x.sum() > 0 else -x.sum()

    x = torch.randn(2, 3)
    transforms = torch.vmap, torch.func.grad, torch.func.functionalize
    return [each(function)(x) for each in transforms], torch.func.grad(branching)(x), seen


@program
def autograd():
    from torch.autograd import forward_ad, functional

    x = torch.randn(3, dtype=torch.float64, requires_grad=True)
    (first,) = torch.autograd.grad(x.pow(3).sum(), x, create_graph=True)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, torch.ones_like(x))
        tangent = forward_ad.unpack_dual(torch.empty_like(dual).copy_(dual).exp()).tangent
    with torch.autograd.detect_anomaly():
        first.sum().backward()
    batched = functional.jacobian(torch.sin, x, vectorize=True)
    torch.autograd.backward(torch.autograd.graph.get_gradient_edge(x * 2), torch.ones_like(x))
    return x.grad, tangent, batched, torch.autograd.gradcheck(torch.sin, x, check_forward_ad=True)


@program
def versions_and_views():
    x = torch.empty(4).fill_(1)
    view, alias = x[1:], x.detach()
    alias.add_(1)
    with torch.inference_mode():
        inferred = torch.empty(2, 3).zero_().t().reshape(-1)
        normal_view = x.view(2, 2)
    grown = torch.ones(2).resize_(6)[:2]
    torch.add(x, 1, out=(out := torch.empty(0)))
    marks = x._version, view._base is x, inferred.is_inference(), normal_view.is_inference()
    return marks, grown, out, out._version, torch.empty(2, requires_grad=True)._version


@program
def checkpointing():
    from torch.utils import checkpoint as c

    model, x = nn.Sequential(network(), nn.Dropout()), torch.randn(3, 4, requires_grad=True)

    def selective():
        return c.create_selective_checkpoint_contexts([torch.ops.aten.addmm.default])

    c.checkpoint(model, x, use_reentrant=True).sum().backward()
    c.checkpoint(Allocating(), x, use_reentrant=False).sum().backward()
    c.checkpoint(model, x, use_reentrant=False, context_fn=selective).sum().backward()
    c.checkpoint_sequential(model, 2, x, use_reentrant=False).sum().backward()
    with torch.autograd.graph.save_on_cpu(), torch.autograd.graph.allow_mutation_on_saved_tensors():
        y = x.clone()
        loss = y.sin().sum()
        y.mul_(2)
        loss.backward()
    return x.grad


@program
def hooks():
    model, seen = network(), []
    model[0].register_forward_pre_hook(lambda module, args: args[0] * 2)
    model[1].register_forward_hook(lambda module, args, out: seen.append(out.sum().item()))
    model[2].register_full_backward_hook(lambda module, into, out: seen.append(out[0]))
    model[0].weight.register_hook(lambda gradient: gradient.clamp(-0.1, 0.1))
    optimizers = {p: torch.optim.Adam([p]) for p in model.parameters()}
    for parameter in optimizers:
        parameter.register_post_accumulate_grad_hook(lambda p: optimizers[p].step())
    with torch.autograd.graph.saved_tensors_hooks(lambda t: t.double(), lambda t: t.float()):
        return train(model), seen


@program
def reparametrised():
    from torch.nn.utils import parametrizations, prune

    model = nn.Sequential(*(nn.Linear(4, 4) for _ in range(4)))
    parametrizations.weight_norm(model[0])
    parametrizations.spectral_norm(model[1])
    parametrizations.orthogonal(model[2])
    prune.l1_unstructured(model[3], "weight", 0.5)
    return train(model)


@program
def optimizers():
    names = ["Adadelta", "Adafactor", "Adagrad", "Adam", "Adamax", "AdamW", "ASGD", "NAdam"]
    names += ["RAdam", "RMSprop", "Rprop"]
    model, table = network(), nn.Embedding(5, 2, sparse=True)
    results = [train(model, None, getattr(torch.optim, n)(model.parameters()))[0] for n in names]
    fused = torch.optim.Adam(model.parameters(), torch.tensor(0.1), fused=True)
    averaged = torch.optim.swa_utils.AveragedModel(model)
    averaged.update_parameters(model)
    sparse = train(table, torch.tensor([1, 1]), torch.optim.SparseAdam(table.parameters()))
    return results, train(model, None, copy.deepcopy(fused)), sparse, averaged.state_dict()


@program
def autocast():
    with torch.autocast("cpu"):
        return train(Allocating()), F.scaled_dot_product_attention(*torch.randn(3, 1, 2, 4, 8))


@program
def quantised_tensors():
    x, scales, zeros = torch.randn(2, 4), torch.tensor([0.1, 0.2]), torch.tensor([0, 1])
    whole = torch.quantize_per_tensor(x, 0.1, 3, torch.quint8)
    by_row = torch.quantize_per_channel(x, scales, zeros, 0, torch.qint8)
    packed = torch.quantize_per_tensor(x, 0.1, 3, torch.quint4x2)
    blank = torch.empty_like(whole).shape, torch.empty(2, dtype=torch.qint8).shape
    return whole[1].relu(), by_row, packed.dequantize(), repr(by_row), reloaded(whole), blank


@program
def quantised_models():
    from torch.ao import quantization as q

    x = torch.randn(6, 4)
    dynamic = q.quantize_dynamic(nn.Sequential(nn.Linear(4, 4), nn.LSTM(4, 2)))
    model = nn.Sequential(q.QuantStub(), network(), q.DeQuantStub())
    model.qconfig = q.get_default_qat_qconfig(torch.backends.quantized.engine)
    trained = train(q.prepare_qat(model, inplace=True))
    static = q.convert(model.eval())
    static.load_state_dict(reloaded(static.state_dict()))
    return dynamic(x[None]), trained, static(x), torch.jit.script(static)(x)


@program
def sparse():
    dense, results = torch.randn(4, 4).relu(), []
    blocked = dense.to_sparse_bsr((2, 2)), dense.to_sparse_bsc((2, 2))
    for matrix in dense.to_sparse(), dense.to_sparse_csr(), dense.to_sparse_csc(), *blocked:
        blank = torch.empty_like(matrix).layout, torch.empty(2, 2, layout=torch.sparse_coo)
        results += [matrix.clone().mul_(2), repr(matrix), reloaded(matrix), blank]
    leaf = torch.sparse_coo_tensor([[0, 0], [1, 1]], [1.0, 2], (4, 4), requires_grad=True)
    torch.sparse.mm(leaf, dense).sum().backward()
    changed = dense.to_sparse()
    changed.values().add_(1)
    return results, leaf.grad, changed, dense.to_sparse_csr() @ dense, changed.t_().zero_()


@program
def nested():
    results = []
    for layout in torch.strided, torch.jagged:
        parts = [torch.randn(2, 4), torch.randn(3, 4)]
        x = torch.nested.nested_tensor(parts, layout=layout, requires_grad=True)
        y = F.gelu(nn.Linear(4, 4)(x))
        torch.nested.to_padded_tensor(y, 0.0).sum().backward()
        results += [y, x.grad, y.softmax(-1), torch.empty_like(y).copy_(y)]
    return results


@program
def fast_transformer():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    model, x = nn.TransformerEncoder(layer, 2).eval(), torch.randn(2, 3, 8)
    padding = torch.tensor([[False, False, True], [False] * 3])
    with torch.no_grad():
        first = model(x, src_key_padding_mask=padding)
    with torch.inference_mode():
        return first, model(x, src_key_padding_mask=padding), layer.eval()(x)


@program
def masked():
    x = torch.masked.masked_tensor(torch.randn(4), torch.arange(4) > 1, requires_grad=True)
    x.sin().sum().backward()
    return repr(x), repr(x.grad), torch.masked.softmax(torch.randn(4), 0, mask=x.get_mask())


@program
def mkldnn():
    x = torch.randn(2, 4).to_mkldnn()
    return x.relu_().to_dense(), repr(x), x.reshape(4, 2).to_dense()


@program
def odd_types():
    kinds = torch.uint16, torch.float8_e5m2, torch.complex32, torch.bits8, torch.uint4
    blank = [torch.empty(4, dtype=kind).view(2, 2).t().dtype for kind in kinds]
    packed = torch.arange(8, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)[::2]
    x = torch.randn(3, dtype=torch.complex64)
    return blank, packed.view(torch.uint8), x.conj().imag, torch.fft.ifft(x), x.chalf().cfloat()


@program
def conjugates_inside_kernels():
    x = torch.randn(3, 3, dtype=torch.complex64, requires_grad=True)
    solved = torch.linalg.lstsq(x, x.sin(), driver="gels").solution
    return torch.linalg.pinv(x), torch.fft.hfft(x), torch.autograd.grad(solved.abs().sum(), x)


@program
def huge_views():
    wide = torch.ones(1).expand(1 << 20, 1 << 20)
    return wide[5, :3], wide.t()[:2, :2], torch.arange(3.0).expand(1 << 40, 3)[1:][7]


@program
def storages():
    x = torch.arange(6.0)
    part, storage = x[2:], x.untyped_storage()
    copied, pickled = copy.deepcopy(storage), reloaded(storage, weights_only=False)
    storage.resize_(0)
    shape = x.view(2, 3).shape
    storage.resize_(8)
    shrunk = part.detach().shape
    storage.resize_(24).copy_(copied)
    shared = torch.frombuffer(bytearray(8), dtype=torch.float32), torch.from_dlpack(np.ones(2))
    return shape, shrunk, part, pickled.tolist(), shared, x.share_memory_().sum()


@program
def saving():
    model = network()
    with tempfile.TemporaryDirectory() as folder:
        torch.save(model.state_dict(), path := f"{folder}/model.pt")
        mapped = {name: t.clone() for name, t in torch.load(path, mmap=True).items()}
        on_meta = torch.load(path, map_location="meta")
        with torch.serialization.skip_data():
            torch.save(model.state_dict(), path)
    torch.utils.swap_tensors(model[0].bias, nn.Parameter(torch.ones(8)))
    whole = reloaded(model, weights_only=False)
    return mapped, repr(on_meta), train(whole), pickle.loads(pickle.dumps(torch.empty))(0)


class Tagged(torch.Tensor):
    def __init__(self, *args):
        super().__init__()
        self.tag = "mine"


class Logged(torch.Tensor):
    calls = []  # noqa: RUF012

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        cls.calls.append(func.__name__)
        return super().__torch_function__(func, types, args, kwargs)


class Wrapper(torch.Tensor):
    @staticmethod
    def __new__(cls, inner):
        wrapper = torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)
        wrapper.inner = inner
        return wrapper

    def __repr__(self):
        return f"Wrapper({self.inner})"

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        args, kwargs = tree_map_only(Wrapper, lambda wrapper: wrapper.inner, (args, kwargs or {}))
        return tree_map_only(torch.Tensor, Wrapper, func(*args, **kwargs))


@program
def subclasses():
    x = torch.ones(3).as_subclass(Logged)
    y = torch.empty_like(x).copy_(x).resize_(3) + x.new_empty(3).zero_()
    read = y.tolist(), y.sum().item(), y.numpy(), bool(y[0]), y.data_ptr() > 0
    weight = nn.Parameter(Wrapper(torch.ones(3)))
    torch.empty_like(weight).copy_(weight).square().sum().backward()
    torch.optim.SGD([weight], lr=0.1).step()
    return read, list(Logged.calls), Tagged([1.0]).tag, type(Tagged(2) * 2).__name__, repr(weight)


@program
def tables_of_functions():
    table = {torch.empty_like: "like", torch.Tensor.item: "item", np.empty_like: "numpy's"}

    class Duck:
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return table[func], func is torch.empty_like, torch.overrides.resolve_name(func)

        def __array_function__(self, func, types, args, kwargs):
            return table[func]

    class Filled(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            return torch.ones(*args) if func is torch.empty else func(*args, **kwargs or {})

    with Filled():
        filled = torch.empty(2)
    return torch.empty_like(Duck()), np.empty_like(Duck()), filled


@program
def modes():
    from torch.utils.flop_counter import FlopCounterMode

    seen = []

    class Functions(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            seen.append(func.__name__)
            return func(*args, **kwargs or {})

    class Operations(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            seen.append(str(func))
            return func(*args, **kwargs or {})

    for mode in Functions(), Operations(), (counter := FlopCounterMode(display=False)):
        with mode:
            train(Allocating())
    return seen, counter.get_total_flops()


@program
def custom_operators():
    @torch.library.custom_op("survey::scale", mutates_args=["out"])
    def scale(x: torch.Tensor, gains: list[float], out: torch.Tensor | None = None) -> None:
        if out is not None:
            out.numpy()[:] = x.numpy() * sum(gains)

    library = torch.library.Library("survey", "FRAGMENT")
    library.define("named(*, Tensor x) -> Tensor")
    library.define("constant() -> Tensor[]")
    library.impl("named", lambda *, x: x + 1, "CPU")
    library.impl("constant", lambda: [torch.ones(1)], "CompositeExplicitAutograd")
    scale(torch.ones(2), [1.0, 2.0], out := torch.empty(2))
    scale(out, [])
    prim = torch.ops.prims.mul(out, 0.1)
    return out, torch.ops.survey.named(x=out), torch.ops.survey.constant(), prim


@program
def distributions():
    d, ones = torch.distributions, torch.ones(3)
    kinds = d.Gamma(ones, ones), d.Dirichlet(ones), d.Categorical(ones), d.Poisson(ones)
    kinds += d.MultivariateNormal(ones, torch.eye(3)), d.StudentT(ones), d.Binomial(5, ones / 2)
    with torch.random.fork_rng():
        own = torch.randn(2, generator=torch.Generator().manual_seed(1))
    sobol = torch.quasirandom.SobolEngine(2, scramble=True, seed=0).draw(2)
    return [kind.log_prob(kind.sample()) for kind in kinds], own, sobol


@program
def spectra():
    x = torch.randn(9, 9, requires_grad=True)

    def values(x):
        return torch.linalg.svdvals(x) + torch.linalg.eigvalsh(x, "U") + torch.linalg.cond(x)

    with torch.inference_mode():
        inferred = values(x.clone()), values(x)
    derived = torch.autograd.grad(values(x).sum(), x), torch.func.jvp(values, (x,), (x,))
    return values(x.detach()), inferred, derived, torch.vmap(values)(x.detach()[None])


@program
def packed_sequences():
    packed = nn.utils.rnn.pack_sequence([torch.randn(3, 4), torch.randn(2, 4)])
    model = nn.LSTM(4, 2, 2, dropout=0.5, bidirectional=True)
    padded, _ = nn.utils.rnn.pad_packed_sequence(model(packed)[0])
    padded.sum().backward()
    return padded, model.weight_hh_l0.grad


@program
def profiler():
    with torch.profiler.profile() as profile, torch.profiler.record_function("mine"):
        result = train(network())
    return result, {"mine", "aten::addmm"} <= {event.key for event in profile.key_averages()}


@program
def threads():
    results = []
    thread = threading.Thread(target=lambda: results.append(train(network())))
    thread.start()
    thread.join()
    future = torch.futures.Future()
    chained = future.then(lambda done: done.value() + 1)
    future.set_result(torch.ones(1))
    return results, chained.wait()


@program
def data_workers():
    data, results = torch.utils.data.TensorDataset(torch.randn(8, 4)), []
    for strategy in sorted(torch.multiprocessing.get_all_sharing_strategies(), reverse=True):
        torch.multiprocessing.set_sharing_strategy(strategy)
        loader = torch.utils.data.DataLoader(data, 4, shuffle=True, num_workers=1)
        results += [train(network(), x) for (x,) in loader]
    return results


@program
def process_group():
    from torch import distributed

    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    try:
        distributed.all_gather_object(gathered := [None], "name")
        return gathered, train(nn.parallel.DistributedDataParallel(network()))
    finally:
        distributed.destroy_process_group()


@program
def python_classes():
    @typing.runtime_checkable
    class Sized(typing.Protocol):
        def __len__(self): ...

    class Equal(Box):
        __hash__ = Box.__hash__

        def __eq__(self, other):
            return True

    box = copy.deepcopy(Box(1))
    return isinstance([], Sized), len({Equal(1), Equal(1)}), vars(box), box in {box}


@program
def caught_errors():
    attempts = (
        lambda: torch.ones(2) + torch.ones(3),
        lambda: torch.empty("two"),
        lambda: torch.ones(2).item(),
        lambda: torch.ones(2)[torch.tensor([5])],
        lambda: torch.linalg.cholesky(-torch.eye(2)),
        lambda: torch.ones(1, requires_grad=True).numpy(),
        lambda: torch.ones(1, device="meta").item(),
    )
    errors = []
    for attempt in attempts:
        try:
            attempt()
        except Exception as error:
            errors.append((type(error).__name__, str(error)))
    return errors


if __name__ == "__main__":
    main()
