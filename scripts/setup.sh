#!/usr/bin/env bash
# Usage: scripts/setup.sh build|test|python|sanitize|lint|browser|old-gcc
#
# Installs what that purpose needs and this machine lacks: packages with apt; and in .deps a virtual
# environment of Python, and NVRTC unless there is a CUDA toolkit. Prints nothing if all is there.
set -euo pipefail
cd "$(dirname "$0")/.."

build_packages=(g++ cmake ninja-build ccache libfmt-dev libspdlog-dev nlohmann-json3-dev
  libcereal-dev libeigen3-dev libsqlite3-dev libcli11-dev libdlpack-dev libssl-dev
  libunistring-dev rapidjson-dev)
test_packages=(libgtest-dev libgmock-dev librapidcheck-dev libdnnl-dev libopenblas0-openmp)
sanitize_packages=(clang-19 libclang-rt-19-dev)
lint_packages=(clang-format-19 clang-tidy-22)
python_packages=tests/python/requirements.txt

# As CUDA_VERSION spells 12.4, the first whose NVRTC has --minimal.
oldest_cuda=12040
# The first driver that loads what CUDA 13 compiles.
cuda_13_driver=580

die() {
  echo "setup: $*" >&2
  exit 1
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    die "there is no sudo here; as root, run: $*"
  fi
}

install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "setup: there is no apt here; assuming the equivalents of: $*"
    return
  fi
  local package missing=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "setup: installing with apt: ${missing[*]}"
  # One broken source of packages need not stop the others.
  as_root apt-get -qq update || echo "setup: apt-get update failed; trying with the old lists" >&2
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get -qq install --no-install-recommends "${missing[@]}"
}

# install_wheels FOLDER ARGUMENT...
install_wheels() {
  python3 -m pip --version &>/dev/null || install_packages python3-pip ca-certificates
  PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --disable-pip-version-check \
    --only-binary :all: --target "$@"
}

# The type checker reads the same packages that the tests use.
install_python_packages() {
  local stamp=.deps/venv/requirements.txt headers
  cmp -s $python_packages $stamp && return
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
  headers=$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')
  [[ -f $headers/Python.h ]] || install_packages python3-dev
  echo "setup: installing in .deps/venv with pip, some 6 GB with PyTorch: $python_packages"
  python3 -m venv .deps/venv
  .deps/venv/bin/python -m pip install --quiet --disable-pip-version-check --no-compile \
    --only-binary :all: --requirement $python_packages
  cp $python_packages $stamp
}

# Looks where cmake/Dependencies.cmake does, and like it stops at the first NVRTC.
has_nvrtc() {
  local root version
  for root in .deps/cuda "${CUDA_HOME:-}" "${CUDA_PATH:-}" /usr/local/cuda /usr; do
    [[ -n $root && -f $root/include/nvrtc.h && -f $root/include/cuda.h ]] || continue
    version=$(awk '$1 == "#define" && $2 == "CUDA_VERSION" { print $3 + 0 }' "$root/include/cuda.h")
    ((version >= oldest_cuda))
    return
  done
  return 1
}

# NVIDIA's own wheels hold the library and the headers, and nothing in them needs Python.
install_nvrtc() {
  local driver wheels=('nvidia-cuda-nvrtc==13.0.88' 'nvidia-cuda-runtime==13.0.96')
  driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null) || true
  if [[ $driver =~ ^[0-9]+ ]] && ((BASH_REMATCH[0] < cuda_13_driver)); then
    wheels=('nvidia-cuda-nvrtc-cu12==12.9.86' 'nvidia-cuda-runtime-cu12==12.9.79')
  fi
  echo "setup: found no CUDA toolkit of 12.4 or later; installing in .deps with pip: ${wheels[*]}"

  # Built aside and renamed, so that an interrupted download is never taken for a whole one.
  local draft=.deps/draft
  rm -rf "$draft" .deps/cuda
  mkdir -p "$draft"/cuda/{include,lib}
  install_wheels "$draft/wheels" --no-deps "${wheels[@]}"
  mv "$draft"/wheels/nvidia/*/include/{nvrtc,cuda}.h "$draft/cuda/include"
  mv "$draft"/wheels/nvidia/*/lib/libnvrtc{,-builtins}.so.* "$draft/cuda/lib"
  ln -sr "$draft"/cuda/lib/libnvrtc.so.* "$draft/cuda/lib/libnvrtc.so"
  mv "$draft/cuda" .deps/cuda
  rm -rf "$draft"
}

case ${1:-} in
  build) install_packages "${build_packages[@]}" ;;
  test) install_packages "${build_packages[@]}" "${test_packages[@]}" ;;
  python)
    install_packages "${build_packages[@]}"
    install_python_packages
    ;;
  sanitize) install_packages "${build_packages[@]}" "${test_packages[@]}" "${sanitize_packages[@]}" ;;
  lint)
    install_packages "${build_packages[@]}" "${test_packages[@]}" "${lint_packages[@]}"
    install_python_packages
    ;;
  browser) install_packages chromium ;; # Without it, the report's test in a browser is skipped.
  old-gcc) install_packages gcc-11 ;;   # Likewise the test of generated C under Ubuntu 22.04's GCC.
  *) die "usage: $0 build|test|python|sanitize|lint|browser|old-gcc" ;;
esac
has_nvrtc || install_nvrtc
