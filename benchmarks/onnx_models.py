"""Compares whole ONNX models with ONNX Runtime on the CPU: their results, and then their times.

python benchmarks/onnx_models.py FOLDER [MODEL...] [--time SECONDS] [--gpu BATCH...]

The folder keeps the models and the database. MiniLM is downloaded, and the others are exported with
random weights. With --gpu, an f16 ResNet-50 races the PyTorch backend instead, from CUDA graphs.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import tilewright as tw
import tilewright.onnx

Arrays = dict[str, Any]
RANDOM = np.random.default_rng(0)
LAYERS_OF_GPT2 = 12


def download_minilm(name: str, path: Path) -> None:
    from huggingface_hub import hf_hub_download

    path.symlink_to(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx"))


def export(module: Any, arguments: Any, path: Path, **names: Any) -> None:
    import torch

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(module, arguments, path, dynamo=False, opset_version=17, **names)


def resnet() -> Any:
    import torch
    import torchvision

    torch.manual_seed(0)
    module = torchvision.models.resnet50().eval()
    for norm in (each for each in module.modules() if isinstance(each, torch.nn.BatchNorm2d)):
        norm.weight.data.uniform_(0.3, 0.9)  # So that the activations stay within f16.
        norm.bias.data.normal_(0, 0.1)
    return module


def export_resnet(path: Path, module: Any = None) -> None:
    module = module or resnet()
    images = next(module.parameters()).new_zeros(1, 3, 224, 224)
    axes = {"x": {0: "batch", 2: "height", 3: "width"}}
    export(module, (images,), path, input_names=["x"], output_names=["y"], dynamic_axes=axes)


def export_gpt2(path: Path) -> None:
    import torch
    import transformers

    class Step(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            config = transformers.GPT2Config(n_layer=LAYERS_OF_GPT2, attn_implementation="eager")
            self.model = transformers.GPT2LMHeadModel(config)

        def forward(self, ids: Any, mask: Any, places: Any, *past: Any) -> Any:
            cache = transformers.DynamicCache()
            for layer in range(LAYERS_OF_GPT2):
                cache.update(past[2 * layer], past[2 * layer + 1], layer)
            out = self.model(ids, cache, attention_mask=mask, position_ids=places)
            return out.logits, *(t for each in cache.layers for t in (each.keys, each.values))

    arrays = tokens_after(batch=2, sequence=3, past=5, total=8)
    axes = {name: {0: "batch", 2: "past"} for name in arrays}
    axes |= {name: {0: "batch", 1: "sequence"} for name in ("input_ids", "position_ids")}
    axes |= {"attention_mask": {0: "batch", 1: "total"}}
    arguments = tuple(map(torch.from_numpy, arrays.values()))
    export(Step().eval(), arguments, path, input_names=[*arrays], dynamic_axes=axes)


def sentences(batch_size: int, sequence_length: int) -> Arrays:
    shape = batch_size, sequence_length
    mask = np.ones(shape, np.int64)
    mask[1:, sequence_length // 2 + 1 :] = 0
    ids = RANDOM.integers(1000, 30000, shape)
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * mask}


def images(batch: int, height: int, width: int) -> Arrays:
    return {"x": RANDOM.standard_normal((batch, 3, height, width), np.float32)}


def tokens_after(batch: int, sequence: int, past: int, total: int) -> Arrays:
    cached = partial(RANDOM.standard_normal, (batch, 12, past, 64), np.float32)
    return {
        "input_ids": RANDOM.integers(0, 50257, (batch, sequence)),
        "attention_mask": np.ones((batch, total), np.int64),
        "position_ids": np.tile(np.arange(past, total), (batch, 1)),
        **{f"past.{place}": cached() for place in range(2 * LAYERS_OF_GPT2)},
    }


class Case(NamedTuple):
    make: Callable[[Path], None]
    inputs: Callable[..., Arrays]
    symbols: tuple[str, ...]
    # The values of the symbols at which it is checked, as one range. It is timed at the first.
    settings: Sequence[tuple[int, ...]]
    # Of the largest output. A code that rounds the other way changes all that follows it.
    tolerance: float = 1e-4


_TEXT = sentences, ("batch_size", "sequence_length"), [(1, 128), (1, 1), (3, 17), (4, 200)]
CASES = {
    "minilm": Case(partial(download_minilm, "model"), *_TEXT),
    "minilm_quantized": Case(partial(download_minilm, "model_quantized"), *_TEXT, 0.1),
    "resnet50": Case(
        export_resnet,
        images,
        ("batch", "height", "width"),
        [(1, 224, 224), (2, 65, 97), (3, 32, 32)],
    ),
    "gpt2": Case(
        export_gpt2,
        tokens_after,
        ("batch", "sequence", "past", "total"),
        [(1, 1, 64, 65), (1, 8, 0, 8), (2, 3, 17, 20)],
    ),
}


def median_times(calls: list[Callable[[], object]], wait: Callable[[], object]) -> list[float]:
    """In milliseconds. They take turns, far enough apart that neither's threads still spin."""
    samples: list[list[float]] = [[] for _ in calls]
    for _ in range(5):
        for call, times in zip(calls, samples, strict=True):
            time.sleep(0.3)
            for _ in range(12):
                start = time.perf_counter()
                call()
                wait()
                times.append(1e3 * (time.perf_counter() - start))
    return [*map(statistics.median, samples)]


def tuned(path: Path, sizes: dict[str, int], target: str, options: argparse.Namespace) -> Any:
    """Tunes it through the command, and prints the programs that take the most time."""
    database = options.folder / "tilewright.db"
    if options.time:
        words = [f"{name}={size}" for name, size in sizes.items()]
        words += [f"allow={name}" for name in options.allow]
        words += ["--db", str(database), "--target", target, "--time", str(options.time), "--json"]
        command = [sys.executable, "-m", "tilewright", "tune", str(path), *words]
        lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout
        timed = [each for each in map(json.loads, lines.splitlines()) if each.get("best_us")]
        for each in sorted(timed, key=lambda each: -each["best_us"])[:5]:
            print(f"  {each['best_us']:.0f} us a call: {each['nodes'][0]}")
    return tilewright.onnx.load(path, database, sizes, options.allow, target)


def on_cpu(name: str, options: argparse.Namespace) -> bool:
    import onnxruntime

    case, path = CASES[name], options.folder / f"{name}.onnx"
    if not path.exists():
        case.make(path)
    settings = onnxruntime.SessionOptions()
    threads = int(os.environ.get("OMP_NUM_THREADS", len(os.sched_getaffinity(0))))
    settings.intra_op_num_threads = threads
    theirs = onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])

    worst = own = 0.0
    if not options.no_check:
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        plain = onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])
        columns = zip(case.symbols, zip(*case.settings, strict=True), strict=True)
        ranges = {symbol: tw.Range(min(each), max(each)) for symbol, each in columns}
        start = time.perf_counter()
        ours = tilewright.onnx.load(path, options.folder / "none.db", ranges, options.allow, "cpu")
        print(f"{name}: {len(ours.origins)} programs load in {time.perf_counter() - start:.1f} s")
        for arrays in (case.inputs(*setting) for setting in case.settings):
            sides = ours(arrays).values(), plain.run(None, arrays), theirs.run(None, arrays)
            for a, b, expected in zip(*sides, strict=True):
                worst = np.maximum(worst, abs(a - expected).max() / abs(expected).max())
                own = np.maximum(own, abs(b - expected).max() / abs(expected).max())
        print(f"{name}: the worst error is {worst:.1e} of the largest output")
        print(f"{name}: without its optimisations, ONNX Runtime's own is {own:.1e}")

    arrays = case.inputs(*case.settings[0])
    ours = tuned(path, dict(zip(case.symbols, case.settings[0], strict=True)), "cpu", options)
    a, b = median_times([partial(ours, arrays), partial(theirs.run, None, arrays)], lambda: None)
    print(f"{name}: {a:.2f} ms, ONNX Runtime {b:.2f} ms: {b / a:.2f}x on {threads} threads")
    return bool(worst <= case.tolerance)


def on_gpu(batch: int, options: argparse.Namespace) -> bool:
    import torch

    def captured(call: Callable[[], Any]) -> tuple[Callable[[], None], Any]:
        for _ in range(3):
            call()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            result = call()
        return graph.replay, result

    module, path = resnet().half().cuda(), options.folder / "resnet50_f16.onnx"
    if not path.exists():
        export_resnet(path, module)
    x = torch.randn(batch, 3, 224, 224, dtype=torch.float16, device="cuda")
    ours = tuned(path, {"batch": batch, "height": 224, "width": 224}, "cuda", options)
    keys = {"database": options.folder / "tilewright.db", "time": options.time or 1.0}
    module = module.to(memory_format=torch.channels_last)
    theirs = torch.compile(module, backend="tilewright", dynamic=False, options=keys)
    with torch.no_grad():
        replay_ours, first = captured(lambda: ours({"x": x})["y"])
        replay_theirs, second = captured(lambda: theirs(x))
    a, b = median_times([replay_ours, replay_theirs], torch.cuda.synchronize)
    error = float((first - second).abs().max() / second.abs().max())
    print(f"batch {batch}: {a:.3f} ms, the backend {b:.3f} ms: {b / a:.2f}x; error {error:.1e}")
    return error <= 2e-2


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", help=", ".join(CASES))
    parser.add_argument("--time", type=float, default=0, help="seconds of tuning for each model")
    parser.add_argument("--allow", nargs="*", default=[])
    parser.add_argument("--no-check", action="store_true", help="only time them")
    parser.add_argument("--gpu", nargs="+", type=int, metavar="BATCH")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    if options.gpu:
        results = [on_gpu(batch, options) for batch in options.gpu]
    else:
        results = [on_cpu(name, options) for name in options.models or CASES]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
