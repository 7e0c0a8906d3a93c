#!/usr/bin/env bash
# Usage: [JOBS=N] scripts/tidy.sh [FOLDER...]
#
# Runs clang-tidy on the C++ under those folders, or on all of it. Nothing need be built first.
# Most of its time goes on library headers, so it is given each folder as one unit.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$(pwd -P)

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cmake -S "$root" -B "$scratch" -G Ninja -DCMAKE_UNITY_BUILD=ON -DTILEWRIGHT_PYTHON=ON \
  -DPython_EXECUTABLE="$root/.deps/venv/bin/python" >/dev/null

# The source that a unit starts with: the first that it includes, if CMake wrote it.
source_of() {
  if [[ $1 == "$scratch"/* ]]; then
    awk -F '"' '/^#include/ { print $2; exit }' "$1"
  else
    echo "$1"
  fi
}

# Prints a unit's findings together, whatever runs beside it.
tidy() {
  local folder=$1 unit=$2 findings status=0
  findings=$(clang-tidy-22 --quiet -p "$scratch" --config-file=.clang-tidy \
    --removed-arg=-fno-ipa-cp-clone --header-filter="$reported" "$unit" 2>&1) || status=1
  echo "clang-tidy $folder (${SECONDS} s)"
  ((status == 0)) || grep -v ' generated\.$' <<<"$findings"
  return $status
}

folders=("${@%/}")
reported=.
if (($# > 0)); then reported="/($(IFS='|' && echo "${folders[*]}"))/"; fi

work=()
while read -r unit; do
  source=$(source_of "$unit")
  source=${source#"$root"}
  [[ $source != /.deps/* ]] || continue # nanobind's own
  if [[ $source =~ ^$reported ]]; then work+=("$(dirname "${source#/}")" "$unit"); fi
done < <(awk -F '"' '$2 == "file" { print $4 }' "$scratch/compile_commands.json")
if ((${#work[@]} == 0)); then
  echo "tidy: nothing is compiled under: $*" >&2
  exit 2
fi

export -f tidy
export scratch reported
printf '%s\0' "${work[@]}" | xargs -0 -n 2 -P "${JOBS:-$(nproc)}" bash -c 'tidy "$@"' tidy
