import pickle

import numpy as np
import pytest
import torch

import tilewright as tw
from tilewright import _native


@pytest.mark.parametrize(
    ("workload", "line"),
    [
        (
            tw.matmul(
                m=tw.Range(1, 64), n=np.int64(91), k=8, layout="nt", epilogue=["bias", "relu"]
            ),
            "matmul m=1..64 n=91 k=8 layout=nt epilogue=bias,relu",
        ),
        (
            tw.matmul(m=2, n=3, k=4, batch=5, dtype=np.uint8, b_dtype=torch.int8, ldc=16),
            "matmul m=2 n=3 k=4 batch=5 dtype=u8,i8 ldc=16",
        ),
        (
            tw.conv2d(n=1, h=9, w=9, c=4, k=8, r=3, s=1, stride=(2, 1), pad=[0, 0, 1, 1], groups=2),
            "conv2d n=1 h=9 w=9 c=4 k=8 r=3 s=1 stride=2x1 pad=0x0x1x1 groups=2",
        ),
        (
            tw.scatter(shape=(tw.Range(1, 4), 9), axis=-1, reduce="add", dtype=np.dtype("float32")),
            "scatter shape=1..4x9 axis=1 reduce=add dtype=f32",
        ),
        (tw.scatter(shape=[4], negative="invalid"), "scatter shape=4 negative=invalid"),
        (
            tw.argwhere(shape=torch.Size([7, 5]), capacity=3, dtype=bool),
            "argwhere shape=7x5 capacity=3 dtype=bool",
        ),
    ],
)
def test_a_preset_is_its_line(workload, line):
    assert workload.text == tw.parse(line).text
    assert {workload: 1}[tw.parse(line)] == 1
    assert pickle.loads(pickle.dumps(workload)) == workload
    assert workload not in (None, line, tw.parse("matmul m=1 n=1 k=1"))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"m": -1}, "m "),
        ({"m": 2.5}, "m takes whole numbers or a Range, not 2.5"),
        ({"m": range(1, 9)}, "m takes whole numbers or a Range"),
        ({"m": tw.Range(9, 1)}, "9..1"),
        ({"m": 2**80}, "m "),
        ({"dtype": np.float64}, "no type 'float64'"),
        ({"dtype": float}, "name no one type"),
        ({"layout": "nt k=9"}, "nt k=9"),
        ({"epilogue": ["swish"]}, "swish"),
    ],
)
def test_a_bad_key_is_named(keys, cause):
    with pytest.raises(tw.InputError, match=cause):
        tw.matmul(**{"m": 1, "n": 1, "k": 1} | keys)


def test_an_error_has_the_message_of_the_command_line(command):
    with pytest.raises(ValueError) as raised:
        tw.parse("conv2d n=1 h=2 w=2 c=1 k=1 r=3 s=3")
    assert isinstance(raised.value, tw.Error)
    assert (
        command.run("tasks conv2d n=1 h=2 w=2 c=1 k=1 r=3 s=3").stderr == f"error: {raised.value}\n"
    )


def test_a_program_is_read_with_other_sizes(tmp_path):
    text = "size M = 4 size N = 2 output Y: f32[i: M, j: N] = i"
    wanted = "size M in 1..8 size N = 3 output Y: f32[i: M, j: N] = i"
    path = tmp_path / "rows.tw"
    path.write_text(text)
    assert tw.parse(text, M=tw.Range(1, 8), N=np.int64(3)).text == wanted
    assert tw.read(path, M=tw.Range(1, 8), N=3).text == wanted
    assert tw.read(str(path)).text == text
    assert _native.list_entry(tw.read(path), 2) == f"2  program {{\n     {text}\n   }}"
    with pytest.raises(tw.InputError, match=r"rows\.tw: the program has no size named 'K'"):
        tw.read(path, K=1)
    with pytest.raises(tw.InputError, match="M takes whole numbers or a Range"):
        tw.parse(text, M=2.5)
