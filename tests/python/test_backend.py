"""`torch.compile`. With `race` off, every region runs our kernel."""

import copy
import gc
import itertools
import logging
import re
import runpy
import subprocess
import sys
from collections import Counter
from concurrent.futures import Future
from pathlib import Path

import pytest
import torch
from torch import nn
from torch._inductor.codecache import PyCodeCache
from torch._inductor.utils import run_and_get_code
from torch.nn import functional

import tilewright as tw
import tilewright.torch
from tilewright._models import elementwise
from tilewright.torch import _launch, _race, _timing


@pytest.fixture(autouse=True)
def inference(caplog):
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.no_grad(), caplog.at_level(logging.INFO, "tilewright"):
        yield


@pytest.fixture
def launches(monkeypatch):
    """Counts the launches from compiled graphs, by their program's first reduction or preset."""
    counts, make = Counter(), _launch.launcher

    def counting(kernel, *rest):
        kernel = kernel.result() if isinstance(kernel, Future) else kernel
        launch, text = make(kernel, *rest), kernel.schedule().workload.text
        kind = re.search(r"^scatter|^argwhere|sum\(.* \* |sum\(|amax\(", text)[0]

        def counted(*arguments):
            counts["product" if "*" in kind else "reduction" if "(" in kind else kind] += 1
            launch(*arguments)

        return counted

    monkeypatch.setattr(_launch, "launcher", counting)
    return counts


def compiled(model, database, dynamic=None, **options):
    options = {"database": database.path, "time": 0.01, "race": False} | options
    return torch.compile(model, backend=tilewright.torch.backend, dynamic=dynamic, options=options)


def run_counted(model, launches, *tensors):
    launches.clear()
    return model(*tensors)


def test_the_default_database_lends_only_this_users_own_code(database, monkeypatch, caplog):
    monkeypatch.chdir(database.path.parent)
    a = torch.ones(8, 8)

    def is_compiled_anew(**options):
        torch.compiler.reset()
        caplog.clear()
        options |= {"time": 0.01, "race": False, "fx_graph_cache": False}
        assert torch.compile(torch.mm, backend="tilewright", options=options)(a, a).equal(a @ a)
        assert "taken: " in caplog.text
        return "not from this user's tuning" in caplog.text

    assert not is_compiled_anew()
    monkeypatch.setenv("XDG_STATE_HOME", str(database.path.parent / "another user"))
    assert is_compiled_anew()
    assert not is_compiled_anew(database="tilewright.db")


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Conv2d(8, 16, 3, stride=2, padding=1)
        self.norm = nn.BatchNorm2d(16)
        self.shortcut = nn.Conv2d(8, 16, 1, stride=2, bias=False)
        self.head = nn.Linear(16, 16)
        for vector in (
            self.norm.weight,
            self.norm.bias,
            self.norm.running_mean,
            self.norm.running_var,
        ):
            nn.init.uniform_(vector, 0.5, 2)

    def forward(self, x):
        y = self.norm(self.first(x))
        y += self.shortcut(x)
        tokens = functional.silu(y, inplace=True).permute(0, 2, 3, 1).flatten(1, 2)
        return y, functional.gelu(self.head(tokens) + tokens)


@pytest.mark.parametrize(
    ("dtype", "layout"),
    [(torch.float16, torch.channels_last), (torch.float32, torch.contiguous_format)],
)
def test_a_model_gives_what_eager_pytorch_gives(database, target, launches, dtype, layout):
    model = Block().eval().to(target, dtype, memory_format=layout)
    x = torch.randn(3, 8, 10, 12).to(target, dtype, memory_format=layout)
    results = run_counted(compiled(model, database), launches, x)
    assert launches == {"product": 3}
    # On a GPU, PyTorch allows itself and us TF32.
    is_exact = (dtype, target) == (torch.float32, "cpu")
    for ours, theirs in zip(results, model(x), strict=True):
        tolerance = 1e-5 if is_exact else 5e-3
        torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance, check_stride=True)


def test_batched_and_integer_products_are_right(database, target, launches):
    def model(q, k, a, b, scale):
        return (q @ k.mT / 8 - 1), (torch._int_mm(a, b).float() * scale).half()

    q, k = torch.randn(2, 3, 24, 16, device=target)
    a, b = torch.randint(-9, 9, (2, 32, 32), dtype=torch.int8, device=target)
    tensors = q, k, a, b.t(), torch.rand(32, device=target)
    torch.testing.assert_close(
        run_counted(compiled(model, database), launches, *tensors), model(*tensors)
    )
    assert launches == {"product": 2}


def test_scaled_products_of_8_bit_floats_are_right(database, gpu, launches):
    def model(a, b, rows, columns, one):
        return (
            torch._scaled_mm(a, b.t(), rows, columns, out_dtype=torch.bfloat16).relu(),
            torch._scaled_mm(b, a.t(), one, one, out_dtype=torch.float16),
        )

    a, b = torch.randint(-4, 5, (2, 64, 128), device="cuda").to(torch.float8_e4m3fn)
    tensors = a, b, *(torch.rand(shape, device="cuda") for shape in ((64, 1), (1, 64), ()))
    results = run_counted(compiled(model, database), launches, *tensors)
    torch.testing.assert_close(results, model(*tensors))
    assert launches == {"product": 2}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_nothing_is_regrouped(database, target, launches, dtype):
    def model(a, b, c, nans, x, zero):
        return (
            ((a @ b - c) * 0.1).sqrt(),
            (b @ a + 0) * torch.inf,
            torch.addmm(c, nans, b, alpha=0),
            (torch._int_mm(x, x.t()) + zero) * 0.1,
        )

    a, b = torch.randint(1, 99, (2, 32, 32)).to(target, dtype) / 8
    x = torch.full((32, 4096), 127, dtype=torch.int8, device=target)
    zero = torch.full((32,), 1 - 4096 * 127 * 127, dtype=torch.int32, device=target)
    tensors = a, b, a @ b, a * torch.nan, x, zero
    root, infinite, kept, tenth = run_counted(compiled(model, database), launches, *tensors)
    assert launches["product"] >= 2
    assert not root.any()
    assert infinite.isposinf().all()
    torch.testing.assert_close(kept, model(*tensors)[2], equal_nan=True)
    assert (tenth == 0.1).all()


def test_a_view_at_an_odd_offset_is_launched(database, target, launches, caplog):
    def model(x, w):
        return x[1:, 3:35] @ w, (x.flatten()[5:][: 8 * 32].view(8, 32) @ w).relu()

    x = torch.randn(41 * 37 + 1).to(target, torch.float16)[1:].view(41, 37)
    w = torch.randn(32, 24).to(target, torch.float16)
    results = run_counted(compiled(model, database), launches, x, w)
    torch.testing.assert_close(results, model(x, w), rtol=5e-3, atol=5e-3)
    assert launches == {"product": 2}
    assert "PyTorch runs" not in caplog.text


def test_a_convolution_after_a_group_norm_is_taken(database, target, launches):
    model = nn.Sequential(nn.GroupNorm(4, 16), nn.SiLU(), nn.Conv2d(16, 16, 3))
    model = model.to(target, torch.float16, memory_format=torch.channels_last)
    x = torch.randn(2, 16, 6, 6).to(target, torch.float16, memory_format=torch.channels_last)
    result = run_counted(compiled(model, database), launches, x)
    torch.testing.assert_close(result, model(x), rtol=5e-3, atol=5e-3)
    assert launches["product"] == 1


def test_a_convolution_leaves_tf32_once_pytorch_does(database, gpu, launches, monkeypatch):
    layer, x = nn.Conv2d(64, 64, 3).cuda(), torch.rand(2, 64, 9, 9).cuda()
    model = compiled(layer, database)
    exact = functional.conv2d(x.double(), layer.weight.double(), layer.bias.double())
    assert (run_counted(model, launches, x) - exact).abs().max() > 2e-5
    assert launches == {"product": 1}
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    assert (model(x) - exact).abs().max() < 2e-5


def test_joined_products_are_right(database, target, launches):
    def model(x, bias, *weights):
        layers = (functional.linear(x, w, bias[: len(w)]) for w in weights)
        heads = (each.view(2, 20, -1, 32).transpose(1, 2) for each in layers)
        return functional.scaled_dot_product_attention(*heads, enable_gqa=True)

    shapes = (2, 20, 64), (128,), (128, 64), (64, 64), (64, 64)
    tensors = [(torch.randn(shape) / 4).to(target, torch.float16) for shape in shapes]
    result = run_counted(compiled(model, database), launches, *tensors)
    torch.testing.assert_close(result, model(*tensors), rtol=5e-3, atol=5e-3)
    assert launches == {"product": 2}


def heads(x, a, b):
    return functional.linear(x[:, 0], a).cumsum(0), functional.linear(x[:, 1], b).cumsum(0)


def joined(x, a, b):
    return functional.linear(x, a).cumsum(0), functional.linear(x, b).cumsum(0)


def flipped(x, y, w):
    return (torch.cat([x, y]).flip(0).reshape(4, 6) * 2) @ w


def chained_vectors(x, w, v):
    scale = v.exp()
    return (x @ w) * scale + scale.sigmoid()


def spread(x, filters, bias, other):
    """Its filter is shorter than its stride."""
    return (functional.conv_transpose2d(x, filters, bias, (2, 3), 0, 1) + other).relu()


@pytest.mark.parametrize(
    ("model", "calls"),
    [
        (lambda x, w: x[1::4] @ w, [[(n, 8), (8, 4)] for n in (9, 10, 11, 12)]),
        (lambda x, y, w: x[: len(y)] @ w + y, [[(9, 8), (n, 4), (8, 4)] for n in (9, 5)]),
        (lambda x, w: (x[::2] @ w).mean(0), [[(n, 8), (8, 4)] for n in (6, 9)]),
        (heads, [[(3, 2, 8), (64, 8), (64, 8)]]),
        (joined, [[(n, 8), (64, 8), (64, 8)] for n in (3, 5000)]),
        (flipped, [[(2, 4), (4, 4), (6, 3)]]),
        (chained_vectors, [[(5, 8), (8, 4), (4,)]]),
        (lambda x, w: (x.half() @ w.half()) < 100000, [[(5, 8), (8, 4)]]),
        (spread, [[(2, 4, 3, 5), (4, 6, 1, 2), (6,), (2, 6, 6, 15)]]),
    ],
    ids=["step", "lengths", "count", "tokens", "beyond", "quotient", "vectors", "range", "spread"],
)
def test_a_hard_case_is_right_without_the_second_guard(database, monkeypatch, caplog, model, calls):
    monkeypatch.setattr(_race.Race, "agrees", lambda _: True)
    ours = compiled(model, database)
    for shapes in calls:
        tensors = [torch.randn(shape) for shape in shapes]
        for tensor in tensors[:-1] if len(calls) > 1 else ():
            if len(tensor) != 64:
                torch._dynamo.maybe_mark_dynamic(tensor, 0)
        torch.testing.assert_close(ours(*tensors), model(*tensors), rtol=1e-4, atol=1e-3)
    assert "taken" in caplog.text
    assert "please report" not in caplog.text


def test_a_fault_in_the_translation_leaves_the_graph_to_inductor(database, monkeypatch, caplog):
    monkeypatch.setattr(elementwise, "define", None)
    layer, x = nn.Linear(4, 4), torch.ones(2, 4)
    torch.testing.assert_close(compiled(layer, database)(x), layer(x))
    assert "please report" in caplog.text


def test_a_users_own_pass_still_runs(database):
    seen = []
    compiled(nn.Linear(4, 4), database, time=0, post_grad_custom_pre_pass=seen.append)(
        torch.ones(2, 4)
    )
    assert len(seen) == 1


def test_scatter_and_nonzero_are_right(database, target, launches):
    def model(data, indices, updates):
        return data.scatter_reduce(1, indices, updates, "amax"), torch.nonzero(data)

    data, updates = torch.randn(6, 9, device=target).relu(), torch.randn(6, 30, device=target)
    indices = torch.randint(9, (6, 30), device=target)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        ours = compiled(model, database)
        results = run_counted(ours, launches, data, indices, updates)
        assert launches == {"scatter": 1, "argwhere": 1}
        torch.testing.assert_close(results, model(data, indices, updates), rtol=0, atol=0)
        if target == "cpu":  # On a GPU, as with PyTorch's own, the context would be lost.
            for stray in (indices + 1, indices - 1):
                with pytest.raises(RuntimeError, match="out of bounds"):
                    ours(data, stray, updates)


def test_a_dynamic_batch_is_tuned_once(database, target, launches, caplog):
    caplog.set_level(logging.DEBUG, "tilewright")
    layer = nn.Linear(16, 24).to(target)

    def run(model, batch):
        x = torch.randn(batch, 5, 16, device=target)
        torch.testing.assert_close(run_counted(model, launches, x), layer(x))
        return launches["product"]

    model = compiled(layer, database)
    first = torch.randn(6, 5, 16, device=target)
    torch._dynamo.mark_dynamic(first, 0, min=1, max=40)
    model(first)
    assert "size S0 in 5..200" in caplog.text
    assert [run(model, batch) for batch in (2, 40, 17, 1)] == [1] * 4

    # As in a later process, which starts at another batch, and declares no maximum.
    torch.compiler.reset()
    assert caplog.text.count("tuned 1 workloads") == 1
    caplog.clear()
    model = compiled(layer, database)
    first = torch.randn(20, 5, 16, device=target)
    torch._dynamo.mark_dynamic(first, 0)
    model(first)
    assert [run(model, batch) for batch in (3, 40, 41)] == [1, 1, 0]
    assert "outside its range" in caplog.text
    assert "tuned 1 workloads" not in caplog.text


def test_a_database_is_loaded_and_with_no_time_nothing_is_tuned(database, launches, caplog):
    model = nn.Sequential(nn.Linear(16, 24), nn.ReLU(), nn.Linear(24, 8))
    x = torch.randn(20, 16)
    tw.tune(next(iter(tilewright.torch.tasks(model, x).counts)), database, trials=1, target="cpu")
    before = database.path.read_bytes()
    torch.testing.assert_close(
        run_counted(compiled(model, database, time=0), launches, x), model(x)
    )
    assert launches == {"product": 1}
    assert "to f32[20, 8]: the database has no kernel" in caplog.text
    assert database.path.read_bytes() == before
    assert [path.name for path in database.path.parent.iterdir()] == [database.path.name]


@pytest.mark.parametrize(("times", "expected"), [([2.0, 1.0], 0), ([1.0, 2.0], 1)])
def test_the_faster_side_of_a_race_is_kept_until_another_kernel_wins(
    database, launches, monkeypatch, times, expected
):
    races = []
    monkeypatch.setattr(_race, "microseconds", lambda *_, **__: races.append(1) or times)
    layer, x = nn.Linear(16, 24), torch.randn(20, 16)

    def launches_of_a_new_compilation(**options):
        torch.compiler.reset()
        result = run_counted(compiled(layer, database, race=True, **options), launches, x)
        torch.testing.assert_close(result, layer(x))
        return launches["product"]

    assert (launches_of_a_new_compilation(), len(races)) == (expected, 1)
    times.reverse()
    assert (launches_of_a_new_compilation(fx_graph_cache=False), len(races)) == (expected, 1)
    database.path.unlink()
    assert (launches_of_a_new_compilation(), len(races)) == (1 - expected, 2)


def test_a_cached_graph_is_compiled_anew_for_an_older_copy_of_its_database(database, launches):
    def run(side):
        torch.compiler.reset()
        PyCodeCache.cache_clear()
        gc.collect()
        a = torch.randn(side, side)
        torch.testing.assert_close(run_counted(compiled(torch.mm, database), launches, a, a), a @ a)
        assert launches == {"product": 1}

    run(4)
    older = database.path.read_bytes()
    run(8)
    database.path.write_bytes(older)
    run(8)


def test_a_reduction_stays_with_an_epilogue_that_has_lost(database, launches, monkeypatch):
    def times(race, _):
        return (2.0, 1.0) if race._program.region.products else (1.0, 2.0)

    monkeypatch.setattr(_race.Race, "times", times)
    a, b = torch.randn(2, 16, 16)
    for model, expected in ((torch.mm, {"reduction": 1}), (lambda a, b: (a @ b).relu(), {})):
        ours = compiled(lambda a, b, model=model: model(a, b).sum(1), database, race=True)
        torch.testing.assert_close(run_counted(ours, launches, a, b), model(a, b).sum(1))
        assert launches == expected


SERVER = """
import hashlib, logging, sys, torch, tilewright.torch
from torch._dynamo.utils import counters
logging.basicConfig(format="%(message)s")
logging.getLogger("tilewright").setLevel(logging.DEBUG)
torch.manual_seed(0)
options = {"database": sys.argv[1], "time": 1}
model = torch.compile(torch.mm, backend=tilewright.torch.backend, options=options)
result = model(torch.randn(37, 501), torch.randn(501, 45))
print(hashlib.sha256(result.numpy()).hexdigest(), counters["inductor"]["fxgraph_cache_hit"])
"""


def test_processes_on_one_database_tune_once_and_give_the_same_bits(database, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(database.path.parent / "cache"))

    def start():
        line = [sys.executable, "-c", SERVER, database.path]
        return subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    at_once = [process.communicate() for process in (start(), start())]
    later = start().communicate()
    (first, _), (second, _), (third, hits) = (out.split() for out, _ in (*at_once, later))
    assert first == second == third
    assert sum("tuned 1 workloads" in log for _, log in at_once) == 1
    assert (hits, "judged" in later[1]) == ("1", False)


def test_a_kernel_that_disagrees_with_pytorch_is_not_used(database, monkeypatch, caplog):
    monkeypatch.setitem(elementwise._ARITHMETIC, "relu", "abs({0})")
    model, x = nn.Sequential(nn.Linear(16, 24), nn.ReLU()), torch.randn(20, 16)
    torch.testing.assert_close(compiled(model, database)(x), model(x))
    assert "far from PyTorch's" in caplog.text


def test_a_training_step_runs_our_kernels_in_both_graphs(database, target, launches, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    model = nn.Sequential(nn.Conv2d(4, 8, 3, 2, 1), nn.SiLU(), nn.Flatten(), nn.Linear(72, 5))
    model, x = model.to(target), torch.randn(3, 4, 6, 6, device=target, requires_grad=True)

    def gradients(forward):
        with torch.enable_grad():
            return torch.autograd.grad(forward(x).square().sum(), [x, *model.parameters()])

    torch.testing.assert_close(gradients(compiled(model, database)), gradients(model))
    assert launches["product"] == 6


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.main, self.shortcut = (
            nn.Sequential(*(nn.Conv2d(8, 8, 1, bias=False) for _ in range(n)), nn.BatchNorm2d(8))
            for n in (2, 1)
        )

    def forward(self, x):
        return functional.relu(self.main(x) + self.shortcut(x))


def test_batch_norms_train_in_our_kernels(database, target, launches, monkeypatch):
    """Their means are far larger than their deviations."""
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    model = Residual().to(target, memory_format=torch.channels_last)
    wide = copy.deepcopy(model).double()
    x = (torch.randn(4, 8, 6, 10) + 300).to(target, memory_format=torch.channels_last)

    def step(forward, owner, images):
        with torch.enable_grad():
            y = forward(images)
            gradients = torch.autograd.grad(y.square().mean(), [*owner.main[2].parameters()])
        return y, gradients, [*owner.buffers()]

    results, (forward, _) = run_and_get_code(step, compiled(model, database), model, x)
    expected = step(wide, wide, x.double())
    torch.testing.assert_close(results, expected, rtol=1e-3, atol=2e-3, check_dtype=False)
    assert launches["product"] + launches["reduction"] >= 6
    if target == "cuda":
        assert forward.count(".run(") == 1, "one kernel updates all six buffers"


def test_buffers_that_read_one_another_are_updated_from_their_old_values(database, target):
    def update(x, a, b, c, d, e):
        new = b + 1, a + 1, c.flip(0) + 1, d + 1, e * 2
        for buffer, value in zip((a, b, c, d, e), new, strict=True):
            buffer.copy_(value)
        return x @ x

    ours = [torch.randn(shape, device=target) for shape in ((8, 8), *[(40,)] * 5)]
    theirs = [each.clone() for each in ours]
    compiled(update, database)(*ours)
    update(*theirs)
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize(
    "window", [(3, 2, 1), (2, 2, 0), ((3, 2), (1, 3), (0, 1)), (3, 2, 0, 1, True)], ids=str
)
def test_a_max_poolings_gradient_is_gathered(database, target, caplog, window):
    x = torch.randn(2, 8, 9, 10, device=target, requires_grad=True)

    def pool(images):
        return functional.max_pool2d(images, *window)

    def gradient(forward):
        with torch.enable_grad():
            return torch.autograd.grad(forward(x).square().sum(), x)

    torch.testing.assert_close(gradient(compiled(pool, database)), gradient(pool))
    assert re.search("taken: .*max_pool2d", caplog.text)


@pytest.mark.parametrize(
    ("options", "cause"), [({"tiem": 5}, "'tiem' is none of database, time"), ({"time": -1}, "-1")]
)
def test_a_bad_option_is_named(database, options, cause):
    with pytest.raises(RuntimeError, match=cause):
        compiled(nn.Linear(4, 4), database, **options)(torch.ones(2, 4))


def test_inductors_cuda_graphs_replay_our_kernels(database, gpu, launches):
    model = Block().eval().to("cuda", torch.float16, memory_format=torch.channels_last)
    ours = compiled(model, database, mode="reduce-overhead")
    counts = []
    for _ in range(4):
        x = torch.randn(3, 8, 10, 12).to("cuda", torch.float16, memory_format=torch.channels_last)
        launches.clear()
        torch.testing.assert_close(ours(x), model(x), rtol=5e-3, atol=5e-3)
        counts.append(launches.total())
        # A later compilation of the same workloads must leave the recorded kernels loaded.
        if len(counts) == 2:
            compiled(lambda images: model(images), database)(x)
    assert counts[1:] == [3, 0, 0], "the second call records, and later ones replay"


def test_one_kernel_serves_all_the_normalisations(database, gpu):
    layers = [each for k in (16, 24) for each in (nn.LazyConv2d(k, 1), nn.BatchNorm2d(k))]
    model = nn.Sequential(*layers).eval().to("cuda", torch.float16)
    x = torch.randn(2, 8, 4, 4).to("cuda", torch.float16, memory_format=torch.channels_last)
    expected = model(x)
    result, (code,) = run_and_get_code(compiled(model, database), x)
    torch.testing.assert_close(result, expected, rtol=5e-3, atol=5e-3)
    assert (code.count("_launch.launcher("), code.count(".run(")) == (2, 1)


@pytest.mark.parametrize(
    ("rival", "expected"), [([10, 11, 12, 40, 11], 11), ([30, 40, 20, 35, 30, 25, 10], 10)]
)
def test_a_race_outlasts_another_process_on_the_device(rival, expected):
    times = itertools.chain(rival, itertools.repeat(33))
    assert _timing.in_turn([lambda: 15, times.__next__]) == [15, expected]


def test_a_race_on_a_gpu_gives_two_times(database, gpu, caplog):
    layer = nn.Linear(256, 256).to("cuda", torch.float16)
    x = torch.randn(256, 256).to("cuda", torch.float16)
    torch.testing.assert_close(compiled(layer, database, race=True)(x), layer(x))
    assert "PyTorch takes" in caplog.text


def test_the_example_runs(database, capsys):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/compile_model.py"))
    example["main"](str(database.path), "0.01")
    printed = capsys.readouterr().out
    assert printed.count("relu(") == 2
    assert "agrees" in printed


@pytest.mark.parametrize(
    "after",
    [
        lambda y: functional.max_pool2d(y.relu(), 2) + 1,
        lambda y: functional.avg_pool2d(y, (1, 4)),
        lambda y: y.amin(1).tanh(),
        lambda y: y.softmax(1),
    ],
    ids=["max", "mean", "least", "softmax"],
)
def test_a_convolution_takes_a_pooling_or_a_reduction_of_its_channels(database, target, after):
    def model(x, filters):
        return after(functional.conv2d(x, filters, padding=1))

    tensors = [torch.randn(shape, device=target) for shape in [(4, 8, 16, 16), (16, 8, 3, 3)]]
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        assert len(tilewright.torch.tasks(model, *tensors).counts) == 1
        result = compiled(model, database)(*tensors)
        torch.testing.assert_close(result, model(*tensors), rtol=1e-4, atol=1e-4)
