# A thin front to CMake. Each target does the set-up that it needs; `make help` lists them.

BUILD ?= build
PYTHON ?= python3
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
PYTEST_FLAGS ?=
CTEST_FLAGS ?=
FUZZ_FLAGS ?=
SINCE ?= HEAD

BIN := .venv/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check
OLD_ORT := .deps/ort-1.24.2
OLD_ONNX := .deps/onnx-1.21
OPTIMUM := .deps/optimum
PYTEST = $(BIN)/python -m pytest --numprocesses $(JOBS) --dist worksteal -q $(PYTEST_FLAGS)
CTEST = ctest --parallel $(JOBS) --output-on-failure --no-tests=error $(CTEST_FLAGS)
CONFIGURE = cmake -S . -DOXP_TESTS=ON -DCMAKE_C_COMPILER_LAUNCHER=$$(command -v ccache) $(CMAKE_FLAGS)
SOURCES = git ls-files --cached --others --exclude-standard
CLANG_TIDY = xargs -r -P $(JOBS) -n 4 clang-tidy -p $(BUILD) --quiet --extra-arg=-fno-caret-diagnostics
CHANGED = $(shell git diff --name-only $(SINCE); git ls-files --others --exclude-standard)
CHANGED_C = $(sort $(wildcard $(patsubst %.h,%.c,$(filter %.c %.h,$(CHANGED)))))
# check-quick runs the tests of these folders, and those that were changed.
QUICK_TESTS := $(addprefix tests/,api check cli edit engine inputs sim/ops trace)
CHANGED_TESTS = $(wildcard $(shell printf '%s\n' $(CHANGED) | grep '^tests/.*/test_[^/]*\.py$$'))

export CMAKE_GENERATOR ?= Ninja
export ONNXPROBE_BUILD := $(abspath $(BUILD))
export ORT_DISABLE_TELEMETRY := 1
export ORT_TELEMETRY_DISABLED := 1

.PHONY: build configure setup demo test test-c test-python test-slow test-gpu test-sanitize lint format \
        test-threads test-memory fuzz sanitized bench wheel install clean help system system-dev \
        check-quick lint-quick docs
.PHONY: wheels test-wheels system-wheels
.NOTPARALLEL:

build: configure ## the command and the library, in build/
	cmake --build $(BUILD) --parallel $(JOBS) --target onnxprobe_product

demo: build .venv/demo.installed ## check a small network: once right, once with a fault
	$(BIN)/python examples/demo.py $(BUILD)/onnxprobe $(BUILD)/demo

setup: system-dev .venv/dev.installed .venv/data.installed $(OLD_ORT) $(OLD_ONNX) build ## for the tests
	@tools/install_ort_header.sh .deps/ort-header

check-quick: lint-quick test-c ## for a small change: lint and the main tests; SINCE=main for a branch
	echo $(CHANGED_C) | $(CLANG_TIDY)
	$(PYTEST) -m "not slow" $(QUICK_TESTS) $(CHANGED_TESTS)

test: test-c test-python ## the C tests and the end-to-end tests

test-c: setup
	cmake --build $(BUILD) --parallel $(JOBS)
	cd $(BUILD) && $(CTEST)

test-python: setup
	$(PYTEST) -m "not slow"

test-slow: setup $(OPTIMUM) ## the tests on large and downloaded models, and of the packages
	PYTHONPATH=tests $(BIN)/python -m support.zoo
	$(PYTEST) -m slow

test-gpu: export VIRTUAL_ENV := $(abspath .venv)
test-gpu: setup ## on a machine with a CUDA GPU: its results against the CPU's, and its speed
	cmake --build $(BUILD) --parallel $(JOBS) --target all test_device_on_gpu
	$(BUILD)/test_device_on_gpu
	ONNXPROBE_TEST_GPU=1 $(PYTEST) tests/sim/test_device.py tests/sim/test_device_operators.py
	$(BIN)/python bench/gpu_speed.py

test-sanitize: sanitized ## the C tests under ASan and UBSan
	cd $(BUILD)-asan && $(CTEST)

test-threads: system-dev ## the thread pool, the block cache and the parallel products under TSan
	$(CONFIGURE) -B $(BUILD)-tsan -DOXP_SANITIZE=thread -DCMAKE_C_FLAGS_RELEASE=-O1 -DOXP_WERROR=OFF
	cmake --build $(BUILD)-tsan --parallel $(JOBS) --target test_threads test_gemm test_product_audit
	cd $(BUILD)-tsan && $(CTEST) --tests-regex 'test_(threads|gemm|product_audit)'

test-memory: sanitized ## every job while its allocations fail, under ASan and UBSan
	$(PYTEST) tests/fuzz/starved_jobs.py

fuzz: sanitized ## a short seeded pass of each fuzzer; FUZZ_FLAGS="--seconds 900" for a long one
	PYTHONPATH=tests $(BIN)/python -m fuzz.run_fuzzers $(BUILD)-asan $(FUZZ_FLAGS)

sanitized: setup
	$(CONFIGURE) -B $(BUILD)-asan -DCMAKE_C_COMPILER=clang -DOXP_FUZZ=ON -DCMAKE_C_FLAGS_RELEASE=-O1 \
	    -DOXP_SANITIZE=address,undefined -DOXP_WERROR=OFF
	cmake --build $(BUILD)-asan --parallel $(JOBS)

lint: lint-quick ## the layers, clang-format, clang-tidy, ruff, mypy and shellcheck
	$(SOURCES) '*.c' | $(CLANG_TIDY)

lint-quick: setup
	$(BIN)/python tools/check_layers.py
	$(SOURCES) '*.c' '*.h' | xargs clang-format --dry-run --Werror
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(SOURCES) '*.sh' .ci/run | xargs shellcheck

format: system-dev .venv/dev.installed ## reformat the C and Python sources
	$(SOURCES) '*.c' '*.h' | xargs clang-format -i
	$(BIN)/ruff format

docs: .venv/dev.installed ## the manual as a site, in build/site
	$(BIN)/mkdocs build --site-dir $(BUILD)/site

bench: setup .deps/peers ## every benchmark in bench/, beside its peer
	cmake --build $(BUILD) --parallel $(JOBS)
	@set -e; for script in bench/bench_*.py; do echo "== $$script"; $(BIN)/python $$script; done

wheel: system .venv/wheel.installed ## a wheel with its libraries bundled, in dist/
	$(BIN)/python tools/build_wheel.py dist

wheels: system-wheels .venv/wheel.installed ## wheels for x86-64 and aarch64 that need only glibc 2.28
	$(BIN)/python tools/build_wheel.py dist x86_64
	$(BIN)/python tools/build_wheel.py dist aarch64

test-wheels: setup wheels ## those two on that glibc, and the C tests on aarch64, under QEMU
	$(BIN)/python -m pytest -q tests/project/portable_wheels.py

install: build ## into PREFIX (default /usr/local)
	cmake --install $(BUILD) $(if $(PREFIX),--prefix $(PREFIX))

clean: ## remove what was built; .venv, .deps and .cache stay
	rm -rf $(BUILD) $(BUILD)-asan $(BUILD)-tsan build-x86_64 build-aarch64 dist

help:
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-14s %s\n", $$1, $$2 }' Makefile

configure: system
	$(CONFIGURE) -B $(BUILD) --log-level=WARNING

system:
	@tools/install_system_packages.sh requirements/system.txt

system-dev:
	@tools/install_system_packages.sh requirements/system.txt requirements/system-dev.txt

system-wheels:
	@tools/install_system_packages.sh requirements/system.txt requirements/system-wheels.txt

$(BIN)/pip: | system
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
	    { echo "The set-up needs Python 3.11 or later: make PYTHON=python3.11 ..." >&2; exit 1; }
	$(PYTHON) -m venv .venv

.venv/%.installed: requirements/%.txt | $(BIN)/pip
	$(PIP) install --quiet $(PIP_FLAGS) --requirement $<
	@touch $@

.venv/dev.installed: requirements/demo.txt requirements/wheel.txt
.venv/data.installed: PIP_FLAGS := --no-deps

# The older releases lie apart from .venv, and appear only once they are whole.
$(OLD_ORT): RELEASE := onnxruntime==1.24.2
$(OLD_ONNX): RELEASE := onnx==1.21.0
$(OPTIMUM): RELEASE := --requirement requirements/optimum.txt
.deps/peers: RELEASE := --requirement requirements/peers.txt
$(OLD_ORT) $(OLD_ONNX) $(OPTIMUM) .deps/peers: | $(BIN)/pip
	rm -rf $@.unfinished
	$(PIP) install --quiet --no-deps --target $@.unfinished $(RELEASE)
	mv $@.unfinished $@
