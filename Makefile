# make run     create .venv, install, build, and train a GCN   (ARGS="path/to/cora --epochs 50" goes to gcnrt train)
# make test    the same set-up, then the tests                 (ARGS="-k cache" goes to pytest)
# make sanitize  every GPU kernel under compute-sanitizer (needs a GPU)
# make sanitize-cpu  the tests of the C++ under AddressSanitizer and UBSan
# make bench   time the training steps and the kernels again, and rewrite their tables (needs a GPU: see benchmarks/README.md)
# make lint    ruff, clang-format and mypy
# make format  rewrite the sources as lint wants them

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt 'setuptools>=77' --editable
# The workers share the cores, so OpenMP's idle threads must sleep rather than spin.
PYTEST := OMP_WAIT_POLICY=passive $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile
NATIVE_TESTS := $(addprefix tests/,analyzer graph loader mx ops nn/test_pool.py nn/test_heterogeneous.py \
	nn/test_sampled.py nn/test_node2vec.py nn/geometry torch_features/test_raw_arguments.py) $(wildcard tests/test_every_*.py)
CXX_FILES = $(shell find $(wildcard csrc tests benchmarks examples) -type f \
	\( -name '*.cpp' -o -name '*.h' -o -name '*.hpp' -o -name '*.cu' -o -name '*.cuh' \))

# A machine with NVIDIA's driver and no CUDA compiler gets one from PyPI.
COMMA := ,
HAS_DRIVER := $(shell command -v nvidia-smi)
HAS_NVCC := $(shell command -v nvcc)$(wildcard $(CUDA_HOME)/bin/nvcc /usr/local/cuda/bin/nvcc)
EXTRAS := pyg$(if $(HAS_DRIVER),$(if $(HAS_NVCC),,$(COMMA)nvcc))

.PHONY: run test bench sanitize sanitize-cpu build lint format clean
.NOTPARALLEL:

# Without a GPU, compiling its kernels would only delay the first result.
run: export GCNRT_CUDA ?= $(if $(HAS_DRIVER),,0)
run: build
	$(BIN)/gcnrt train $(ARGS)

test: $(VENV)/installed-dev build
	$(PYTEST) $(ARGS)

# The caches start empty, so that the first steps are timed from cold. The second command finds them full.
bench: export TORCHINDUCTOR_CACHE_DIR := $(CURDIR)/build/caches/inductor
bench: export GCNRT_CACHE_DIR := $(CURDIR)/build/caches/gcnrt
bench: build
	rm -rf build/caches build/results && mkdir -p build/results
	$(BIN)/python benchmarks/whole_models.py --together --ways gcnrt,eager,accelerated,captured,compiled \
		> build/results/whole_models.jsonl
	$(BIN)/python benchmarks/whole_models.py --together --ways gcnrt --start-only --check > build/results/second_start.jsonl
	$(BIN)/python benchmarks/train_step.py --ways eager,cached,swap > build/results/train_step.jsonl
	$(BIN)/python benchmarks/train_step.py cora pubmed PROTEINS_full DD artist com-dblp --ways replayed,captured \
		>> build/results/train_step.jsonl
	$(BIN)/python benchmarks/batches.py --ways eager,swap > build/results/batches.jsonl
	$(BIN)/python benchmarks/aggregate.py --kernels sag,spmm,spmm_tc,sag_push,cusparse > build/results/aggregate.jsonl
	$(BIN)/python benchmarks/attention.py > build/results/attention.jsonl
	$(BIN)/python benchmarks/dense.py > build/results/dense.jsonl
	$(BIN)/python benchmarks/dense.py --sweep --forms fp32,bf16 > build/results/sweep.jsonl
	cp build/results/*.jsonl benchmarks/results
	$(BIN)/python benchmarks/tables.py
	$(BIN)/python benchmarks/charts.py

# Without torch's caching allocator, each tensor has bounds of its own and starts uninitialised, but nothing can be
# recorded. initcheck must see what torch's kernels write, and takes what the stationary GEMM stores by TMA for
# uninitialised.
sanitize: UNCACHED := PYTORCH_NO_CUDA_MEMORY_CACHING=1
sanitize: SANITIZER := compute-sanitizer --error-exitcode 1 --tool
sanitize: OURS := --kernel-name kns=gcnrt
sanitize: TESTS := $(BIN)/python -m pytest -m 'gpu and sanitized'
sanitize: $(VENV)/installed-dev build
	$(UNCACHED) $(SANITIZER) memcheck $(OURS) $(TESTS) --ignore tests/recording
	$(UNCACHED) $(SANITIZER) initcheck $(TESTS) --ignore tests/recording -k 'not stationary'
	$(SANITIZER) memcheck $(OURS) $(TESTS) tests/recording
	$(SANITIZER) racecheck $(OURS) $(TESTS)
	$(SANITIZER) synccheck $(OURS) $(TESTS)

# Python has neither runtime, and AddressSanitizer must find C++'s exceptions when it starts.
sanitize-cpu: $(VENV)/installed-dev
	GCNRT_CUDA=0 CXX='g++ -g1 -fsanitize=address,undefined -fno-sanitize-recover=all' \
		$(BIN)/python setup.py --quiet build_native --build-dir build/sanitized
	GCNRT_LIBRARY=$(CURDIR)/build/sanitized/_C.so ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
		LD_PRELOAD="$$(g++ -print-file-name=libasan.so) $$(g++ -print-file-name=libstdc++.so)" \
		$(PYTEST) --capture=sys -m 'not gpu' $(or $(ARGS),$(NATIVE_TESTS))

build: $(VENV)/installed
	$(BIN)/python setup.py --quiet build_native

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@echo clang-format --dry-run --Werror, on $(words $(CXX_FILES)) files
	@$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/mypy

format: $(VENV)/installed-dev
	$(BIN)/ruff check --select I --fix .
	$(BIN)/ruff format .
	@$(BIN)/clang-format -i $(CXX_FILES)

clean:
	rm -rf build dist gcnrt.egg-info

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("gcnrt needs Python 3.11 or later, and this \
	is %d.%d. Name another: make PYTHON=python3.12" % sys.version_info[:2])'
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[$(EXTRAS)]'
	@touch $@

$(VENV)/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[$(EXTRAS),dev]'
	@touch $(VENV)/installed $@
