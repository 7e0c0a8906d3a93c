"""`torch.compile`. With `race` off, every match runs our kernel."""

import logging
import runpy
from collections import Counter
from pathlib import Path

import pytest
import torch
from torch import nn
from torch._inductor.utils import run_and_get_code
from torch.nn import functional

import tilewright as tw
from tilewright.torch import _calls, _race, _selection


@pytest.fixture(autouse=True)
def inference(caplog):
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.no_grad(), caplog.at_level(logging.INFO, "tilewright"):
        yield


@pytest.fixture
def launches(monkeypatch):
    """Counts our launches that succeed, by their preset."""
    counts, launch = Counter(), tw.Kernel.__call__

    def counted(kernel, *tensors):
        result = launch(kernel, *tensors)
        counts[kernel.schedule().workload.text.split()[0]] += 1
        return result

    monkeypatch.setattr(tw.Kernel, "__call__", counted)
    return counts


@pytest.fixture(autouse=True)
def time_for_each_first_kernel(monkeypatch):
    """A graph's time limit would leave its last workloads untuned on a busy machine."""
    tune_in_turn = _selection.tune_in_turn

    def one_by_one(counts, *rest, **keys):
        failures = {}
        for workload, count in counts.items():
            failures |= tune_in_turn({workload: count}, *rest, **keys)
        return failures

    monkeypatch.setattr(_selection, "tune_in_turn", one_by_one)


def compiled(model, database, dynamic=None, **options):
    options = {"database": database.path, "time": 0.01, "race": False} | options
    return torch.compile(model, backend="tilewright", dynamic=dynamic, options=options)


def run_counted(model, launches, *tensors):
    """Leaves out the launches of the compilation."""
    model(*tensors)
    launches.clear()
    return model(*tensors)


def test_the_default_database_lends_only_this_users_own_code(database, monkeypatch, caplog):
    monkeypatch.chdir(database.path.parent)
    a = torch.ones(8, 8)

    def is_compiled_anew(**options):
        torch.compiler.reset()
        caplog.clear()
        options |= {"time": 0.01, "race": False}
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
    assert launches == {"conv2d": 2, "matmul": 1}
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
    assert launches == {"matmul": 2}


def test_what_is_folded_into_an_epilogue_keeps_its_precision(database, launches):
    def model(a, b, mean, x, w, zero, scale):
        product = a @ b
        return (
            (a @ b.t() + 101) * 1000,
            ((b @ a).float() - mean).half(),
            ((torch._int_mm(x, w) + zero).float() * scale).bfloat16(),
            product + 0.5 * product,
        )

    a, b = torch.full((32, 32), -3.125).half(), torch.ones(32, 32).half()
    x = torch.full((32, 32), 127, dtype=torch.int8)
    zero = torch.full((32,), 77 - 32 * 127 * 127, dtype=torch.int32)
    tensors = a, b, torch.full((32,), -100.01), x, x.t().clone(), zero, torch.full((32,), 0.05)
    results = run_counted(compiled(model, database), launches, *tensors)
    assert launches == {"matmul": 4}
    torch.testing.assert_close(results, model(*tensors))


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
            with pytest.raises(RuntimeError, match="out of bounds"):
                ours(data, indices + 1, updates)


def test_a_dynamic_batch_is_tuned_once(database, target, launches, capsys, caplog):
    layer = nn.Linear(16, 24).to(target)

    def run(model, batch):
        x = torch.randn(batch, 5, 16, device=target)
        torch.testing.assert_close(run_counted(model, launches, x), layer(x))
        return launches["matmul"]

    model = compiled(layer, database)
    first = torch.randn(6, 5, 16, device=target)
    torch._dynamo.mark_dynamic(first, 0, min=1, max=40)
    model(first)
    assert "tuning matmul m=5..200 n=24 k=16" in capsys.readouterr().err
    assert [run(model, batch) for batch in (2, 40, 17, 1)] == [1] * 4

    # As in a later process, which starts at another batch, and declares no maximum.
    torch.compiler.reset()
    model = compiled(layer, database)
    first = torch.randn(20, 5, 16, device=target)
    torch._dynamo.mark_dynamic(first, 0)
    model(first)
    assert [run(model, batch) for batch in (3, 40, 41)] == [1, 1, 0]
    assert "outside its range" in caplog.text
    assert "tuning" not in capsys.readouterr().err


def test_a_database_is_loaded_and_with_no_time_nothing_is_tuned(database, launches, caplog):
    model = nn.Sequential(nn.Linear(16, 24), nn.ReLU(), nn.Linear(24, 8))
    tuned = tw.matmul(m=20, n=24, k=16, dtype="f32", layout="nt", epilogue=["bias", "relu"])
    tw.tune(tuned, database, trials=1, target="cpu")
    before, x = database.path.read_bytes(), torch.randn(20, 16)
    torch.testing.assert_close(
        run_counted(compiled(model, database, time=0), launches, x), model(x)
    )
    assert launches == {"matmul": 1}
    assert "n=8 k=24 dtype=f32 layout=nt epilogue=bias: the database has no kernel" in caplog.text
    assert database.path.read_bytes() == before


@pytest.mark.parametrize(("slowed", "expected"), [("ours", 0), ("rival", 1)])
def test_the_faster_side_of_a_race_is_kept(database, launches, monkeypatch, slowed, expected):
    """The race's clock is one that only the slowed side advances."""
    clock, method = [0.0], getattr(_calls._Matmul, slowed)

    def slow(*arguments):
        clock[0] += 1
        return method(*arguments)

    def read():
        clock[0] += 0.01
        return clock[0]

    monkeypatch.setattr(_calls._Matmul, slowed, slow)
    monkeypatch.setattr(_race, "perf_counter", read)
    layer, x = nn.Linear(16, 24), torch.randn(20, 16)
    torch.testing.assert_close(
        run_counted(compiled(layer, database, race=True), launches, x), layer(x)
    )
    assert launches["matmul"] == expected


def test_a_kernel_that_disagrees_with_pytorch_is_not_used(database, monkeypatch, caplog):
    ours = _calls._Matmul.ours
    monkeypatch.setattr(_calls._Matmul, "ours", lambda call, tensors: ours(call, tensors).flip(0))
    layer, x = nn.Linear(16, 24), torch.randn(20, 16)
    torch.testing.assert_close(compiled(layer, database)(x), layer(x))
    assert "is not PyTorch's" in caplog.text


def test_what_needs_a_gradient_is_left_to_pytorch(database, launches, caplog):
    layer, x = nn.Linear(16, 24, bias=False), torch.randn(20, 16)
    with torch.enable_grad():
        compiled(layer, database)(x).sum().backward()
    torch.testing.assert_close(layer.weight.grad, x.sum(0).expand(24, 16))
    assert not launches
    assert not database.path.exists()
    assert "needs gradients" in caplog.text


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


def test_one_kernel_folds_all_the_normalisations(database, gpu):
    layers = [each for k in (16, 24) for each in (nn.LazyConv2d(k, 1), nn.BatchNorm2d(k))]
    model = nn.Sequential(*layers).eval().to("cuda", torch.float16)
    x = torch.randn(2, 8, 4, 4).to("cuda", torch.float16)
    expected = model(x)
    result, (code,) = run_and_get_code(compiled(model, database), x)
    torch.testing.assert_close(result, expected, rtol=5e-3, atol=5e-3)
    assert code.count("= torch.ops.tilewright.call") == 2
    assert code.count(".run(") == 1


def test_a_race_on_a_gpu_gives_two_times(database, gpu, caplog):
    layer = nn.Linear(256, 256).to("cuda", torch.float16)
    x = torch.randn(256, 256).to("cuda", torch.float16)
    torch.testing.assert_close(compiled(layer, database, race=True)(x), layer(x))
    assert "PyTorch takes" in caplog.text


def test_the_example_runs(database, capsys):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/compile_model.py"))
    example["main"](str(database.path), "0.01")
    printed = capsys.readouterr().out
    assert "residual,relu" in printed
    assert "depthwise" in printed
    assert "agrees" in printed
