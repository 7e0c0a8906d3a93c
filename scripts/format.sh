#!/usr/bin/env bash
# Usage: scripts/format.sh [--check] [FOLDER...]
#
# Formats the C++ under those folders, or all of it. With --check, reports and changes nothing.
set -euo pipefail
cd "$(dirname "$0")/.."

mode=(-i)
if [[ ${1:-} == --check ]]; then
  mode=(--dry-run --Werror)
  shift
fi

find "${@:-.}" \( -path './.*' -o -path './build*' \) -prune -o \
  \( -name '*.h' -o -name '*.cc' \) -print0 | xargs -0 -r clang-format-19 "${mode[@]}"
