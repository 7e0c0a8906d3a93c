import numpy as np
import pytest

import tilewright as tw
from tilewright import _native
from tilewright._tuning import Task, tune_model

FIXED = tw.matmul(m=48, n=40, k=32, dtype="f32")
RANGED = tw.parse("matmul m=1..96 n=24 k=32 dtype=f32")
ARGWHERE = tw.parse("argwhere shape=32x32 dtype=bool")


def test_every_task_gets_a_kernel_that_a_verdict_is_kept_for(database, target):
    path = database.path
    _native.revision(path, target, False)
    assert _native.load_tuned(FIXED, path, target, False) is None
    assert not path.exists()
    revision = _native.revision(path, target, True)

    tasks = [Task(FIXED, 2), Task(RANGED, 1, [20]), Task(ARGWHERE, 1), Task(RANGED, 1, [97])]
    *tuned, outside = tune_model(tasks, database, time=0, target=target)
    assert [one.failure for one in tuned] == [None] * 3
    assert all(one.microseconds > 0 for one in tuned)
    assert "within each of its workload's ranges" in outside.failure
    inside = tw.matmul(m=20, n=24, k=32, dtype="f32")
    for workload in (FIXED, inside):
        kernel = tw.Kernel(_native.load_tuned(workload, path, target, False))
        assert kernel.origin is tw.Origin.TUNED
    if target == "cpu":
        a, b = np.ones((33, 32), np.float32), np.ones((32, 24), np.float32)
        np.testing.assert_array_equal(kernel(a, b), a @ b)

    _native.store_verdicts(path, target, [(FIXED, "a", 1.5, 2.5), (inside, "a", 3.5, None)])
    races = [(FIXED, "a"), (FIXED, "b"), (inside, "a")]
    assert _native.verdicts(path, target, races) == [(1.5, 2.5), None, (3.5, None)]
    assert _native.revision(path, target, True) == revision
    with pytest.raises(tw.InputError, match="nan us is not a time"):
        _native.store_verdicts(path, target, [(FIXED, "a", float("nan"), None)])


def test_a_search_on_a_gpu_leaves_right_kernels(database, gpu):
    fixed = tw.matmul(m=1024, n=2048, k=2048, dtype="bf16")
    ranged = tw.parse("matmul m=2..2048 n=2048 k=2048 dtype=bf16")
    tasks = [Task(fixed, 1), Task(ranged, 1, [700])]
    tune_model(tasks, database, time=0, target="cuda")
    tuned = tune_model(tasks, database, time=4, target="cuda")
    assert [one.failure for one in tuned] == [None, None]
    for workload in (fixed, ranged):
        assert tw.check(tw.Kernel(_native.load_tuned(workload, database.path, "cuda", False)))
