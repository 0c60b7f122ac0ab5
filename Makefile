PYTHON ?= python3
ROS_DISTRO_FOR_TESTS ?= jazzy
BIN := .venv/bin
ROS := .venv-ros-$(ROS_DISTRO_FOR_TESTS)
TORCH ?= torch==2.13.0
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check

.PHONY: demo test lint generated

demo: .venv/installed
	$(BIN)/xview demo --out out/demo

# A machine that cannot have ROS still runs the other tests, and says why it skips these.
test: .venv/installed-dev
	-@$(MAKE) --no-print-directory $(ROS)/installed
	XVIEW_ROS=$(abspath $(ROS)) $(BIN)/pytest $(PYTEST_ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# config/default.yaml and docs/parameters.md, from xview_localizer/config.py.
generated: .venv/installed
	$(BIN)/python docs/generate.py

.venv/installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) --editable '.[dev,learned]' $(TORCH)
	touch $@

$(ROS)/installed: test/ros/install.sh requirements.txt
	PYTHON=$(PYTHON) test/ros/install.sh $(ROS) $(ROS_DISTRO_FOR_TESTS)
	$(ROS)/bin/pip install --quiet --disable-pip-version-check $(TORCH) safetensors transformers 'setuptools<80'
	touch $@
