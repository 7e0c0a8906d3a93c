#!/usr/bin/env bash
# Usage: tests/layers/test.sh [CMAKE_ARGUMENT...]
#
# Builds a project of four layers with cmake/Layers.cmake, and plants includes against their direction.
set -euo pipefail
rules=$(realpath "$(dirname "$0")/../../cmake/Layers.cmake")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

for folder in src/low middle middle/top side; do
  mkdir -p $folder
  touch $folder/a.h $folder/a.cc
done
cat >CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.22)
project(layered LANGUAGES CXX)
include("$rules")
tilewright_layer(low src/low INTERNAL)
tilewright_layer(side side INTERNAL USES tilewright_low)
tilewright_layer(middle middle INTERNAL USES tilewright_low)
tilewright_layer(top middle/top INTERNAL USES tilewright_middle)
END
printf '#include <stddef.h>\n#include "low/a.h"\n#include "middle/a.h"\n' >middle/top/a.cc
cmake -B build "$@" >/dev/null
cmake --build build

# expect_refusal FILE HEADER
expect_refusal() {
  echo "#include $2" >"$1"
  if cmake --build build >log 2>&1 || ! grep -q "$1 includes" log; then
    cat log
    echo "the build did not refuse $2 in $1"
    exit 1
  fi
  : >"$1"
}
expect_refusal src/low/a.cc '"middle/a.h"'
expect_refusal middle/a.h '<middle/top/a.h>'
expect_refusal side/a.cc '"../middle/a.h"'
cmake --build build
