BUILD ?= build
# For `make soak`. The seconds are for each fuzz target, and 0 leaves fuzzing out.
OPERATIONS ?= 1000000
SEED ?= 1
FUZZ_SECONDS ?= 60
# For `make test-cuda-12`.
CUDA ?= 12.4

PYTHON_IN_VENV := $(CURDIR)/.venv/bin/python
# Compiling many files as one makes a first build much faster. `make dev` is for editing.
UNITY ?= ON
# CI turns this on. A newer compiler's warning must not stop a user's build.
WERROR ?= OFF
CONFIGURE := cmake -S . -G Ninja --log-level=WARNING -DPython_EXECUTABLE=$(PYTHON_IN_VENV) \
	-DCMAKE_BUILD_TYPE=Release -DCUPOLA_PRECOMPILE_HEADERS=OFF \
	-DCMAKE_UNITY_BUILD=$(UNITY) -DCMAKE_UNITY_BUILD_BATCH_SIZE=16 -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
	-DCUPOLA_WARNINGS_AS_ERRORS=$(WERROR) -DCUPOLA_BUILD_TESTS=ON
COMPILE := cmake --build $(BUILD) --parallel $(shell nproc)
HAS_GPU := $(PYTHON_IN_VENV) -c 'import cupola as c; exit(not c.is_available() or c.simulator.is_enabled())'
USE_BUILD = ln -sf $(abspath $(BUILD))/bin/cupola .venv/bin/cupola && echo $(abspath $(BUILD))/python > \
	"$$($(PYTHON_IN_VENV) -c 'import site; print(site.getsitepackages()[0])')/cupola.pth"

.PHONY: build dev demo test test-cuda-12 test-arm clients newest-headers sanitize sanitize-python soak fuzz packages bench docs lint format clean

build:
	scripts/setup build
	$(CONFIGURE) -B $(BUILD) -DCUPOLA_BUILD_PYTHON=ON -DCUPOLA_BUILD_EXAMPLES=ON -DCUPOLA_BUILD_BENCHMARKS=ON
	$(COMPILE) --target product
	$(USE_BUILD)

dev:
	scripts/setup build
	cmake --preset dev -B $(BUILD) --log-level=WARNING
	$(COMPILE) --target product
	$(USE_BUILD)

demo: build
	$(COMPILE) --target poisson
	scripts/on-device $(BUILD)/bin/poisson

test: build
	scripts/setup test
	$(COMPILE)
	scripts/on-device ctest --test-dir $(BUILD) --output-on-failure --parallel 2
	scripts/on-device $(PYTHON_IN_VENV) -m pytest -q -m 'not alone' --numprocesses auto --maxprocesses 12 --maxschedchunk 1
	if $(HAS_GPU); then $(PYTHON_IN_VENV) -m pytest -q -m alone; fi

# The main tests on the simulator of an older driver, with NVIDIA's compilers of that release.
test-cuda-12: build
	scripts/setup test
	$(COMPILE) --target cupola_tests
	scripts/test-cuda-12 $(BUILD) $(CUDA)

# Libraries that are built on cuda.core, with Cupola in its place.
clients: build
	scripts/setup test
	$(PYTHON_IN_VENV) -m pip install -q -r requirements/clients.txt
	scripts/on-device $(PYTHON_IN_VENV) -m pytest -q tests/clients
	if $(HAS_GPU); then $(PYTHON_IN_VENV) tests/clients/numba_suite.py $(ARGS); \
	  else echo "numba-cuda's own tests were not run: they need a real GPU."; fi

# The C++ tests for Linux on Arm, cross-compiled, and run on the simulator under qemu.
test-arm:
	scripts/setup build
	scripts/setup arm
	scripts/test-arm $(BUILD)-arm

newest-headers:
	scripts/setup build
	scripts/check-headers $(BUILD)-headers

# The C++ tests and a short soak on the simulator, under AddressSanitizer with UBSan and under
# ThreadSanitizer.
sanitize: build
	for sanitizer in address,undefined thread; do \
	  folder=$(BUILD)-$${sanitizer%,*} && \
	  $(CONFIGURE) -B $$folder -DCUPOLA_SANITIZE=$$sanitizer -DCUPOLA_BUILD_CLI=ON && \
	  cmake --build $$folder --parallel $(shell nproc) --target cupola_tests cupola_soak && \
	  export CUPOLA_EMBED_PTX=1 LD_LIBRARY_PATH=$(CURDIR)/$$folder/lib/cupola-sim && \
	  setarch -R $$folder/bin/cupola_tests --gtest_brief=1 && \
	  setarch -R $$folder/bin/cupola_soak 10000 || exit; \
	done

# The Python tests on the simulator, with the bindings instrumented too: all of those that stay in
# Python under AddressSanitizer, and those marked `threads` under ThreadSanitizer.
sanitize-python: build
	scripts/setup test
	for sanitizer in address,undefined thread; do \
	  folder=$(BUILD)-$${sanitizer%,*} && \
	  $(CONFIGURE) -B $$folder -DCUPOLA_SANITIZE=$$sanitizer -DCUPOLA_BUILD_PYTHON=ON && \
	  cmake --build $$folder --parallel $(shell nproc) --target product && \
	  scripts/sanitized-pytest $$folder || exit; \
	done

soak: build
	$(COMPILE) --target cupola_soak
	scripts/on-device $(BUILD)/bin/cupola_soak $(OPERATIONS) $(SEED)
	if $(HAS_GPU) && command -v compute-sanitizer; \
	  then compute-sanitizer --error-exitcode 1 $(BUILD)/bin/cupola_soak 20000 $(SEED) --under-sanitizer; \
	  else echo "compute-sanitizer was not run: it needs the toolkit and a real GPU."; fi
	$(if $(filter 0,$(FUZZ_SECONDS)),,$(MAKE) fuzz)

fuzz: build
	scripts/setup fuzz
	$(CONFIGURE) -B $(BUILD)-fuzz -DCMAKE_CXX_COMPILER=clang++-19 -DCUPOLA_SANITIZE=address,undefined \
	  -DCUPOLA_FUZZ=ON -DCUPOLA_FUZZ_SECONDS=$(FUZZ_SECONDS) -DCUPOLA_BUILD_CLI=OFF -DCUPOLA_WARNINGS_AS_ERRORS=OFF
	cmake --build $(BUILD)-fuzz --parallel $(shell nproc) --target fuzzers
	setarch -R ctest --test-dir $(BUILD)-fuzz --tests-regex _fuzz --output-on-failure --parallel $(shell nproc)

packages: build
	scripts/check-packages $(ARGS)

# Only the table goes to standard output, so that `make -s bench ARGS=--json` can be piped.
bench:
	$(MAKE) build >&2
	scripts/setup test >&2
	$(COMPILE) --target benchmarks poisson >&2
	$(PYTHON_IN_VENV) bench/run.py --build $(BUILD) $(ARGS)

docs: build
	scripts/setup docs
	$(PYTHON_IN_VENV) docs/site/build.py $(BUILD)
	@echo "The manual is in $(BUILD)/site/index.html."

lint: build
	scripts/setup lint
	scripts/lint $(BUILD)

format:
	scripts/setup lint
	git ls-files -co --exclude-standard '*.[ch]pp' '*.h' '*.cu' ':!*/seeds/*' | xargs clang-format-19 -i
	.venv/bin/ruff format

clean:
	rm -rf $(BUILD) $(addprefix $(BUILD)-,address thread fuzz headers arm) dist
