PYTHON ?= python3
DEVICE ?= cpu
BIN := .venv/bin
READY := .venv/ready
# PyTorch's CUDA build, with Triton and torchvision. It runs without a GPU, but takes 6 GB.
CUDA_BIN := .venv-cuda/bin
CUDA_READY := .venv-cuda/ready
# TensorFlow, Keras, JAX and libraries that write files. PyTorch lies in a folder apart, for the
# tests that mix them.
OTHERS := .venv-others
# Installing compiles these.
PRELOAD := $(wildcard src/samebits/workspace/preload/*.[ch])
# ALL=1 adds the slowest variants of tests.
PYTEST := -m pytest -n 2 --dist worksteal $(if $(ALL),--exhaustive)
CORE := --ignore tests/slow --ignore tests/cuda_build --ignore tests/gpu --ignore tests/versions \
	--ignore tests/frameworks --ignore tests/stacks --ignore tests/faults
# The oldest and the newest PyTorch that are tested. Each takes 6 GB.
VERSIONS := 2.9.1 2.14.1

.PHONY: demo test test-sample test-all test-slow test-stacks test-faults test-frameworks \
	test-cuda-build test-versions test-gpu lint bench rates

$(READY): pyproject.toml constraints.txt $(PRELOAD)
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[torch,dev]'
	touch $@

$(CUDA_READY): pyproject.toml
	$(PYTHON) -m venv .venv-cuda
	$(CUDA_BIN)/python -m pip install --quiet --editable '.[test]' torch==2.14.1 torchvision==0.29.1
	touch $@

$(OTHERS)/ready: pyproject.toml constraints.txt $(PRELOAD)
	$(PYTHON) -m venv $(OTHERS)
	$(OTHERS)/bin/python -m pip install --quiet --constraint constraints.txt --editable . \
		flax jax keras optax pytest pytest-xdist tensorflow-cpu \
		duckdb lmdb opencv-python-headless pyarrow safetensors
	touch $@

$(OTHERS)/torch/ready: $(OTHERS)/ready
	$(OTHERS)/bin/python -m pip install --quiet --constraint constraints.txt --upgrade \
		--target $(@D) torch
	touch $@

.venv-torch-%/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable '.[test]' torch==$*
	touch $@

demo: $(READY)
	$(BIN)/samebits demo

test: $(READY)
	$(BIN)/python -m compileall -q src
	$(BIN)/python $(PYTEST) $(CORE)

test-sample: $(READY) $(OTHERS)/ready
	$(BIN)/python -m compileall -q src
	$(BIN)/python $(PYTEST) @tests/sample.txt
	$(OTHERS)/bin/python $(PYTEST) @tests/frameworks/sample.txt

test-all:
	$(MAKE) --keep-going ALL=1 lint test test-frameworks test-stacks test-slow test-faults test-cuda-build

test-slow: $(READY)
	$(BIN)/python -m compileall -q src
	$(BIN)/python $(PYTEST) tests/slow

test-stacks: $(READY)
	$(BIN)/python -m compileall -q src
	$(BIN)/python $(PYTEST) tests/stacks

test-faults: $(READY)
	$(BIN)/python -m compileall -q src
	$(BIN)/python $(PYTEST) tests/faults

test-frameworks: $(OTHERS)/torch/ready
	$(OTHERS)/bin/python -m compileall -q src
	$(OTHERS)/bin/python $(PYTEST) tests/frameworks

test-cuda-build: $(CUDA_READY)
	$(CUDA_BIN)/python $(PYTEST) tests/cuda_build tests/kernels/test_coverage.py tests/test_device_digest.py

test-versions: $(READY) $(VERSIONS:%=.venv-torch-%/ready)
	$(BIN)/python $(PYTEST) tests/versions
	for version in $(VERSIONS); do .venv-torch-$$version/bin/python $(PYTEST) $(CORE) || exit; done

# With the machine's own PyTorch, in an environment that has `pip install -e '.[test]'`.
test-gpu:
	$(PYTHON) -c 'import sys, torch; torch.cuda.is_available() or sys.exit("no CUDA device")'
	$(PYTHON) -m pytest --exhaustive --device cuda tests/gpu tests/kernels tests/batch tests/cuda_build \
		tests/slow/test_compiled.py tests/slow/test_opinfo.py
	$(PYTHON) benchmarks/overhead.py --device cuda resnet50
	$(PYTHON) benchmarks/kernel_speed.py --device cuda

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY) $(OTHERS)/ready
	$(BIN)/python benchmarks/overhead.py --device $(DEVICE)
	$(OTHERS)/bin/python benchmarks/overhead.py tf-compiled tf-eager jax-compiled jax-eager
	$(BIN)/python benchmarks/forecast_share.py
	$(BIN)/python benchmarks/diff_speed.py
	$(BIN)/python benchmarks/scale.py
	$(BIN)/python benchmarks/start_up.py
	$(BIN)/python benchmarks/file_costs.py
	$(BIN)/python benchmarks/many_ranks.py
	$(BIN)/python benchmarks/check_time.py
	$(BIN)/python benchmarks/kernel_speed.py --device $(DEVICE)
	$(BIN)/python benchmarks/batch_speed.py --device $(DEVICE)

rates: $(READY)
	$(BIN)/python benchmarks/rates.py --at-once 2
