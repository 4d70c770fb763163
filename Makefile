PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
READY := .venv/.ready

.PHONY: setup demo test test-slow lint ops

setup: $(READY)

$(READY): pyproject.toml setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -e ".[train,dev]"
	$(BIN)/pip install --no-deps "onedl-mim>=0.5.1,<0.6"
# MMCV asks for the desktop OpenCV, which needs libGL. Servers lack that.
	$(BIN)/python -c "import cv2" || $(BIN)/pip install --force-reinstall --no-deps opencv-python-headless
	touch $@

demo: $(READY)
	$(BIN)/chpdet demo

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

test-slow: $(READY)
	$(BIN)/pytest -m slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

ops: $(READY)
	$(BIN)/chpdet build-ops
