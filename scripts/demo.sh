#!/usr/bin/env bash
# Usage: scripts/demo.sh BUILD_FOLDER
#
# What `make run` does once the program is built.
set -euo pipefail
build=$1

tilewright() {
  echo "\$ $build/tilewright $*" >&2
  "$build/tilewright" "$@"
}

if [[ $(nvidia-smi --list-gpus 2>/dev/null) == GPU* ]]; then
  tilewright tune matmul m=4096 n=4096 k=4096 dtype=f16 layout=nt
  exit
fi

echo "There is no NVIDIA GPU here, so nothing can be tuned. Instead, the default schedule of a small"
echo "matmul is compiled for sm_90 and checked in the simulator."
small=(matmul m=256 n=256 k=256 dtype=f16 layout=nt --target sm_90)
tilewright show "${small[@]}" --as ptx >"$build/matmul.ptx"
echo "The compiled kernel is in $build/matmul.ptx."
tilewright run "${small[@]}" --simulate
