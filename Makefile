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
C_SOURCES := $(wildcard src/samebits/workspace/preload/*.[ch] src/samebits/frameworks/torch/arithmetic/c/*.[ch] \
	src/samebits/causes/hash_order/c/*.c)
# ALL=1 adds the slowest variants of tests.
PYTEST := -m pytest -n 2 --dist worksteal $(if $(ALL),--exhaustive)
# A suite is a prefix of the files' names. This one also takes some files of other suites.
CUDA_BUILD_FILES := cuda_build_test_*.py kernels/test_coverage.py cuda/test_device_digest.py
# The parts of `test-gpu`, the most telling first. REHEARSE=1 tries their set-up without a GPU.
GPU_PARTS := $(addprefix test-gpu-,doctor demos overhead programs table kernels compiled speed)
GPU := .venv-gpu
GPU_DEVICE := $(if $(REHEARSE),cpu,cuda)
GPU_PYTEST := $(GPU)/bin/python -m pytest -n auto --maxprocesses 8 --device $(GPU_DEVICE) \
	$(if $(ALL),--exhaustive)
GPU_PYTHON ?= 3.12
GPU_PLATFORMS ?= manylinux_2_28_x86_64 manylinux2014_x86_64
WHEELS := .wheels
# The oldest and the newest PyTorch that are tested. Each takes 6 GB.
VERSIONS := 2.9.1 2.14.1

.PHONY: demo test test-sample test-all test-slow test-frameworks test-cuda-build \
	test-arm test-versions gpu-wheels has-gpu test-gpu $(GPU_PARTS) lint bench

$(READY): pyproject.toml constraints.txt $(C_SOURCES)
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[torch,dev]'
	touch $@

$(CUDA_READY): pyproject.toml
	$(PYTHON) -m venv .venv-cuda
	$(CUDA_BIN)/python -m pip install --quiet --editable '.[test]' torch==2.14.1 torchvision==0.29.1
	touch $@

$(OTHERS)/ready: pyproject.toml constraints.txt $(C_SOURCES)
	$(PYTHON) -m venv $(OTHERS)
	$(OTHERS)/bin/python -m pip install --quiet --constraint constraints.txt --editable . \
		flax jax keras optax pytest pytest-xdist tensorflow-cpu \
		duckdb lmdb opencv-python-headless pyarrow safetensors
	touch $@

$(OTHERS)/torch/ready: $(OTHERS)/ready
	$(OTHERS)/bin/python -m pip install --quiet --constraint constraints.txt --upgrade \
		--target $(@D) torch
	touch $@

$(OTHERS)/trackers/ready: $(OTHERS)/ready
	$(OTHERS)/bin/python -m pip install --quiet --upgrade --target $(@D)/site-packages \
		mlflow-skinny wandb
	touch $@

.venv-torch-%/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable '.[test]' torch==$*
	touch $@

demo: $(READY)
	$(BIN)/samebits demo

test: $(READY)
	$(BIN)/python -m compileall -q src
	$(BIN)/python $(PYTEST)

test-sample: $(READY) $(OTHERS)/ready
	$(BIN)/python -m compileall -q src
	$(BIN)/python $(PYTEST) @tests/sample.txt
	$(OTHERS)/bin/python $(PYTEST) @tests/others_sample.txt

test-all:
	$(MAKE) --keep-going ALL=1 lint test test-frameworks test-slow test-cuda-build test-arm test-versions

test-slow: $(READY)
	$(BIN)/python -m compileall -q src
	$(BIN)/python $(PYTEST) -o 'python_files=slow_test_*.py'

test-frameworks: $(OTHERS)/torch/ready $(OTHERS)/trackers/ready
	$(OTHERS)/bin/python -m compileall -q src
	$(OTHERS)/bin/python $(PYTEST) -o 'python_files=others_test_*.py'

test-cuda-build: $(CUDA_READY)
	$(CUDA_BIN)/python $(PYTEST) -o 'python_files=$(CUDA_BUILD_FILES)'

.venv-arm/python: tests/set_up_arm.sh | $(READY)
	tests/set_up_arm.sh $(BIN)/python .venv-arm

test-arm: $(READY) .venv-arm/python $(if $(ALL),.venv-torch-2.9.1/ready)
	$(BIN)/python -m pytest $(if $(ALL),--exhaustive) -o 'python_files=arm_test_*.py'

test-versions: $(READY) $(VERSIONS:%=.venv-torch-%/ready)
	$(BIN)/python $(PYTEST) -o 'python_files=versions_test_*.py'
	for version in $(VERSIONS); do .venv-torch-$$version/bin/python $(PYTEST) \
		-o 'python_files=test_*.py arithmetic/slow_test_pretrained.py' || exit; done

# Run this where there is a network, and take the folder to the machine with the GPU.
gpu-wheels:
	$(PYTHON) -m pip download --quiet --dest $(WHEELS) --only-binary :all: \
		--python-version $(GPU_PYTHON) $(GPU_PLATFORMS:%=--platform %) '.[gpu-test]' editables hatchling

# It borrows the machine's own PyTorch, which may itself lie in a virtual environment.
$(GPU)/ready: pyproject.toml $(C_SOURCES)
	$(PYTHON) -m venv --without-pip $(GPU)
	$(PYTHON) -c 'import torch; print(torch.__path__[0] + "/..")' \
		> $$(echo $(GPU)/lib/python*/site-packages)/machine.pth
	$(PYTHON) -m pip --python $(GPU)/bin/python install --quiet \
		$(if $(wildcard $(WHEELS)),--no-index --find-links $(WHEELS)) --editable '.[gpu-test]'
	touch $@

test-gpu:
	$(MAKE) --keep-going $(GPU_PARTS)

$(GPU_PARTS): has-gpu

has-gpu: $(GPU)/ready
	$(GPU)/bin/python -c 'import torch; torch.empty(1, device="$(GPU_DEVICE)")'

test-gpu-doctor:
	$(GPU)/bin/samebits doctor $(if $(REHEARSE),--rehearse-cuda)

test-gpu-demos:
	$(GPU_PYTEST) -o 'python_files=gpu_test_demos.py'

test-gpu-overhead:
	$(GPU)/bin/python benchmarks/overhead.py --device $(GPU_DEVICE) --sets 1 \
		$(if $(REHEARSE),mlp,resnet50 large_transformer)

test-gpu-programs:
	$(GPU_PYTEST) -o 'python_files=gpu_test_programs.py gpu_test_recording.py'

test-gpu-table:
	$(GPU_PYTEST) -o 'python_files=gpu_test_hazards.py cuda_build_test_*.py'

test-gpu-kernels:
	$(GPU_PYTEST) -o 'python_files=kernels/test_*.py batch/test_*.py'

test-gpu-compiled:
	$(GPU_PYTEST) -o 'python_files=kernels/slow_test_compiled.py kernels/slow_test_opinfo.py'

test-gpu-speed:
	$(GPU)/bin/python benchmarks/kernel_speed.py --device $(GPU_DEVICE)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY) $(OTHERS)/ready
	$(BIN)/python benchmarks/rates.py --patches --at-once 2
	$(BIN)/python benchmarks/pairs.py
	$(BIN)/python benchmarks/check_time.py
	$(BIN)/python benchmarks/file_costs.py
	$(BIN)/python benchmarks/overhead.py --device $(DEVICE)
	$(OTHERS)/bin/python benchmarks/overhead.py tf-compiled tf-eager jax-compiled jax-eager
	$(BIN)/python benchmarks/scale.py
	$(BIN)/python benchmarks/start_up.py
	$(BIN)/python benchmarks/many_ranks.py
	$(BIN)/python benchmarks/any_program.py
	$(BIN)/python benchmarks/kernel_speed.py --device $(DEVICE)
	$(BIN)/python benchmarks/batch_speed.py --device $(DEVICE)
	$(BIN)/python benchmarks/hardware_speed.py
