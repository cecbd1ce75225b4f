PYTHON ?= python3
BIN := .venv/bin
# Modules are compiled when first imported, so each later process needs that bytecode kept.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs test quick gpu lint pytest browser

demo: .venv/installed
	$(BIN)/python -m launch.train --config=configs/phq8.py

test: lint docs pytest

# The manual goes to site/. A broken link or a faulty docstring fails the build.
docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

# For daily work: it leaves out the tests that start commands, servers or a browser, or train whole experiments.
quick: lint
	$(BIN)/pytest -n 2 --dist loadfile tests/psych_core tests/*/test_corpora.py tests/mtsp_jax/test_score_tables.py tests/*/test_model.py \
		tests/pmlf_jax/test_logistic.py tests/test_layers.py tests/test_own_estimator.py -k "not real_checkpoints and not gigabyte"

# It installs nothing, and uses the Python that has the accelerator's JAX. docs/scaling.md says what that needs.
gpu:
	$(PYTHON) -m benchmarks.accelerator --output=$(or $(OUTPUT),gpu.json) $(FLAGS)

pytest: browser
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder --durations=10

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

browser: .venv/installed-dev
	@command -v chromium || command -v chromium-browser || command -v google-chrome \
		|| { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -y -qq chromium fonts-wqy-microhei; } \
		|| $(BIN)/playwright install chromium

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python .venv --editable .
	touch $@

# pip fetches PyTorch, so that a CPU build named in pip's settings is used in place of several GB of CUDA.
.venv/installed-dev: pyproject.toml | $(BIN)/uv
	$(BIN)/pip install --quiet --no-compile --no-deps $$(grep -o 'torch==[0-9.]*' pyproject.toml)
	$(BIN)/uv pip install --quiet --python .venv --editable ".[dev]"
	touch $@
