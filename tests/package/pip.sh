#!/usr/bin/env bash
# Usage: tests/package/pip.sh wheel FILE.whl
#        tests/package/pip.sh git REPOSITORY
#
# Installs the Python package in a fresh virtual environment outside the checkout, from a wheel or
# from a repository's HEAD, and has it tune and run a matmul and an ONNX model.
set -euo pipefail
from=$(realpath "$2")
case $1 in
  wheel) requirement="${from}[onnx]" ;;
  # An old pip takes no URL without a host.
  git) requirement="tilewright[onnx,ray] @ git+file://localhost$from" ;;
  *)
    echo "unknown route: $1" >&2
    exit 2
    ;;
esac

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH TILEWRIGHT_WORKER
python3 -m venv venv
venv/bin/pip install --quiet --disable-pip-version-check --no-compile numpy "$requirement"

venv/bin/python - <<'PYTHON'
import numpy as np
import onnx.parser
import tilewright as tw
import tilewright.onnx

workload, database = tw.matmul(m=64, n=48, k=32, dtype="f32"), tw.Database("tilewright.db")
tw.tune(workload, database, trials=2, target="cpu")
kernel = tw.load(workload, database, target="cpu")
a, b = (np.random.default_rng(0).integers(9, size=s).astype("f") for s in [(64, 32), (32, 48)])
assert kernel.origin is tw.Origin.TUNED and np.array_equal(kernel(a, b), a @ b)

text = """<ir_version: 9, opset_import: ["": 17]>
    layer (float[rows, 32] x, float[32, 48] w) => (float[rows, 48] y) { p = MatMul(x, w)  y = Relu(p) }"""
onnx.save(onnx.parser.parse_model(text), "model.onnx")
model = tilewright.onnx.load("model.onnx", database, {"rows": tw.Range(1, 64)}, target="cpu")
assert np.array_equal(model({"x": a - 4, "w": b})["y"], np.maximum((a - 4) @ b, 0))
np.save("x.npy", a)
np.save("w.npy", b)
PYTHON
venv/bin/tilewright replay
venv/bin/tilewright run model.onnx --target cpu --in x=x.npy w=w.npy --out y=y.npy
venv/bin/python -c 'from numpy import load; assert (load("y.npy") == load("x.npy") @ load("w.npy")).all()'
if [[ $1 == git ]]; then
  venv/bin/tilewright tune matmul m=8 n=8 k=8 dtype=f32 --trials 1 --target cpu --ray local
else
  [[ $from == *manylinux* ]]
  # It loads the SQLite that it carries.
  libraries=$(ldd venv/lib/python3*/site-packages/tilewright/_native*.so)
  [[ $(grep sqlite <<<"$libraries") == *"=> $(pwd -P)/venv/"* ]]
fi
