# A thin front over CMake. Each target first installs what it needs, and says so.
#
#   make          builds build/tilewright and the library
#   make run      tunes a matmul, on the first GPU or else on the CPU
#   make test     builds everything and runs the tests; or one half, with test-cpp or test-python
#   make wheel    builds the Python package, as a manylinux wheel in build-wheel/
#   make sanitize runs the tests of SUITES under AddressSanitizer and UBSan
#   make fuzz     fuzzes each parser for SECONDS; TARGETS="npy traces" narrows that
#   make lint     runs clang-format, clang-tidy, ruff and mypy; FOLDERS="src/ir tests/ir" narrows them
#   make format   formats the sources in place
#   make clean    removes the build, and keeps what was installed
#
# Each folder is compiled as one unit, which is several times quicker from cold. While editing,
# CMAKE_FLAGS=-DCMAKE_UNITY_BUILD=OFF rebuilds less.

BUILD ?= build
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
FOLDERS ?=
SUITES ?= index ir frontend schedule fuzz database
SECONDS ?= 600
TARGETS ?=
PYTHON = .deps/venv/bin/python

# So that the wheel's build, in a folder beside BUILD, finds the same objects in ccache. For that it
# also names the compiler as CMake does.
export CCACHE_BASEDIR = $(CURDIR)
# The packages in .deps are compiled as they are imported, which must not happen each time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: all run test test-cpp test-python wheel sanitize fuzz lint format clean
.NOTPARALLEL:

# $(call configure,PURPOSE,WITH_TESTS)
define configure
@scripts/setup.sh $(1)
cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING -DCMAKE_UNITY_BUILD=ON \
  -DTILEWRIGHT_BUILD_TESTS=$(2) $(CMAKE_FLAGS)
endef

# $(call configure_checked,FOLDER,OPTION)
define configure_checked
@scripts/setup.sh sanitize
cmake -S . -B $(1) -G Ninja --log-level=WARNING -DCMAKE_UNITY_BUILD=ON -D$(2)=ON \
  -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_BUILD_TYPE=None $(CMAKE_FLAGS)
endef

all:
	$(call configure,build,OFF)
	cmake --build $(BUILD) --parallel $(JOBS)

run: all
	@scripts/demo.sh $(BUILD)

test: test-cpp test-python

test-cpp:
	$(call configure,test,ON)
	cmake --build $(BUILD) --parallel $(JOBS)
	ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure --no-tests=error

wheel:
	@scripts/setup.sh python
	rm -f $(BUILD)-wheel/*.whl $(BUILD)-wheel/plain/*.whl
	CXX="$${CXX:-c++}" CMAKE_ARGS="$(CMAKE_FLAGS)" CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) \
	  $(PYTHON) -m pip wheel --quiet --no-deps --no-build-isolation \
	  -C build-dir=$(BUILD)-wheel --wheel-dir $(BUILD)-wheel/plain .
	PATH="$(abspath $(dir $(PYTHON))):$$PATH" \
	  $(PYTHON) -m auditwheel repair --wheel-dir $(BUILD)-wheel $(BUILD)-wheel/plain/*.whl

test-python: wheel
	$(PYTHON) -m pip install --quiet --no-deps --force-reinstall $(BUILD)-wheel/*.whl
	$(PYTHON) -m pytest --numprocesses $(JOBS) --dist loadfile
	tests/package/pip.sh wheel $(BUILD)-wheel/*.whl

sanitize:
	$(call configure_checked,$(BUILD)/sanitize,TILEWRIGHT_SANITIZE)
	cmake --build $(BUILD)/sanitize --parallel $(JOBS) --target $(SUITES:%=test_%)
	TILEWRIGHT_SEQUENCES=$${TILEWRIGHT_SEQUENCES:-200} \
	  ctest --test-dir $(BUILD)/sanitize --parallel $(JOBS) --output-on-failure --no-tests=error \
	  -L '^($(subst $() ,|,$(SUITES)))$$'

fuzz:
	$(call configure_checked,$(BUILD)/fuzz,TILEWRIGHT_FUZZ)
	cmake --build $(BUILD)/fuzz --parallel $(JOBS) --target fuzzer
	JOBS=$(JOBS) scripts/fuzz.sh $(BUILD)/fuzz/tests/fuzzer $(SECONDS) $(TARGETS)

lint:
	@scripts/setup.sh lint
	scripts/format.sh --check $(FOLDERS)
	@! git grep -n '<fmt/core.h>' -- '*.h' '*.cc' || ! echo 'fmt 12.2 needs <fmt/format.h> there'
	scripts/lint_python.sh $(FOLDERS)
	JOBS=$(JOBS) scripts/tidy.sh $(FOLDERS)

format:
	@scripts/setup.sh lint
	scripts/format.sh $(FOLDERS)
	scripts/lint_python.sh --fix $(FOLDERS)

clean:
	rm -rf $(BUILD) $(BUILD)-wheel
