PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The CUDA extra that fits the driver; empty on a machine without one.
CUDA := $(shell nvidia-smi 2>/dev/null | sed -nE 's/.*CUDA (UMD )?Version: *([0-9]+).*/\2/p' | head -n 1)
# CUDA 13 no longer compiles for Volta.
VOLTA := $(filter 7.0 7.2,$(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null))
GPU_EXTRA := $(if $(CUDA),$(if $(filter 12,$(CUDA))$(VOLTA),cuda12,cuda13))
COMMA := ,
DEMO_EXTRAS := $(if $(GPU_EXTRA),[cpu$(COMMA)$(GPU_EXTRA)],[cpu])
TEST_EXTRAS := [dev,cpu,numcodecs,$(or $(GPU_EXTRA),nvrtc)]
TEST_ENVIRONMENT := $(VENV)/test-$(or $(GPU_EXTRA),cpu).installed

# Every worker process would otherwise compile the whole source again.
unexport PYTHONDONTWRITEBYTECODE
PYTEST := $(BIN)/pytest --quiet
IN_PARALLEL := --numprocesses auto --maxprocesses 8 --dist worksteal

CPP := $(wildcard compressors/*/cpp/*.cpp compressors/native/*/cpp/*.cpp)
BUILT_FROM := pyproject.toml setup.py $(CPP) $(wildcard compressors/native/*.cuh compressors/*/cpp/*.h* compressors/native/*/cpp/*.hpp)
WARNINGS := -Wall -Wextra -Werror
SANITIZERS := -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all

.PHONY: demo test lint pytest test-all fuzz

demo: $(VENV)/demo-$(or $(GPU_EXTRA),cpu).installed
	$(BIN)/gpress run quickstart

test: $(TEST_ENVIRONMENT)
	$(MAKE) --no-print-directory --jobs=2 lint pytest

lint: $(TEST_ENVIRONMENT)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/clang-tidy --quiet harness/cli/templates/c_codec.c examples/decode.c -- -std=c99 $(WARNINGS) -Wpedantic -Icompressors/external/c_interface -Icompressors/native/cpp

pytest: $(TEST_ENVIRONMENT)
	$(if $(GPU_EXTRA),$(PYTEST) -m "gpu and not full")
	$(PYTEST) $(IN_PARALLEL) -m "not gpu and not full"

# With the exhaustive matrices, such as every kernel variant for every generation of GPU.
test-all: test fuzz
	$(BIN)/clang-tidy --quiet $(CPP) -- -std=c++17 $(WARNINGS) -DTARGET=portable -Icompressors/native/cpp
	$(if $(GPU_EXTRA),$(PYTEST) -m "gpu and full" || test $$? = 5)
	$(PYTEST) $(IN_PARALLEL) -m "not gpu and full"

# The C++ for every instruction set here, under AddressSanitizer and UBSan.
FUZZ_SECONDS ?= 10
fuzz: build/sanitized/compressors/native/libgpress_native.so
	codes=$$($(BIN)/python -c 'from compressors.native import library; print(*library.implementations()[1:])'); \
	test -n "$$codes" && for code in $$codes; do \
	  for test in damage limits streams; do \
	    GPRESS_CPU=$$code ASAN_OPTIONS=detect_leaks=0 \
	    LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	    $(BIN)/python -m tests.compressors.native.fuzz $$test --library $< --seconds $(FUZZ_SECONDS) || exit; \
	  done; \
	done

build/sanitized/%.so: $(TEST_ENVIRONMENT)
	rm -f $@
	CXXFLAGS='$(WARNINGS) -Wno-maybe-uninitialized $(SANITIZERS)' $(BIN)/python setup.py --quiet build_ext --debug --build-lib build/sanitized --build-temp build/sanitized/objects
	test -f $@

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("gpress needs Python 3.11 or later; try: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/demo-%.installed: $(BUILT_FROM) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.$(DEMO_EXTRAS)'
	touch $@

$(VENV)/test-%.installed: $(BUILT_FROM) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.$(TEST_EXTRAS)'
	touch $@
