PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
FILES ?= 100000
MODELS ?= 20000
RUNTIMES ?= old new

.PHONY: demo test lint fuzz test-oldest test-runtimes bench bytecode clean

demo: $(VENV)/.installed
	mkdir -p build/demo
	$(BIN)/padcli fold sample_models/cnn_opset10.onnx -o build/demo/folded.onnx
	$(BIN)/padcli upgrade build/demo/folded.onnx --opset 18 -o build/demo/opset18.onnx
	$(BIN)/padcli verify sample_models/cnn_opset10.onnx build/demo/opset18.onnx

test: $(VENV)/.installed-tools bytecode
	$(BIN)/python -m pytest -q -n auto

lint: $(VENV)/.installed-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict padcli
	$(BIN)/mypy --strict --python-version 3.11 --enable-error-code no-any-return padcli

fuzz: $(VENV)/.installed-tools
	$(BIN)/python -m tests.fuzz $(FILES)
	$(BIN)/python -m tests.differential $(MODELS)

# The tests on the floors of pyproject.toml. They take Python 3.10, unless PYTHON names another.
OLDEST_PYTHON ?= $(if $(filter file,$(origin PYTHON)),python3.10,$(PYTHON))
test-oldest:
	$(OLDEST_PYTHON) -m venv --clear .venv-oldest
	.venv-oldest/bin/python -m pip install -q -c constraints-oldest.txt -e '.[test]'
	.venv-oldest/bin/python -m compileall -q padcli
	.venv-oldest/bin/python -m pytest -q -n auto

# The tests that need real runtimes, which tests/runtimes/old.txt and new.txt list.
test-runtimes: $(VENV)/.installed-tools bytecode $(RUNTIMES:%=.venv-runtimes-%/.installed)
	$(foreach name,$(RUNTIMES),PADCLI_RUNTIMES_$(name)=$(CURDIR)/.venv-runtimes-$(name)) \
		$(BIN)/python -m pytest -q -n auto tests/runtimes/test_real_*.py

bench: bytecode .venv-peers/.installed
	$(BIN)/python benchmarks/commands.py --peers .venv-peers/bin/python $(BENCH)
	$(BIN)/python benchmarks/evaluators.py

# As an ordinary install has it. Where PYTHONDONTWRITEBYTECODE is set, every run would compile.
bytecode: $(VENV)/.installed
	$(BIN)/python -m compileall -q padcli

clean:
	rm -rf build $(VENV) .venv-oldest .venv-peers .venv-runtimes-*

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q --disable-pip-version-check -c constraints.txt -e .
	touch $@

$(VENV)/.installed-tools: $(VENV)/.installed
	$(BIN)/python -m pip install -q --disable-pip-version-check -c constraints.txt -e '.[test,lint]'
	touch $@

.venv-peers/.installed: benchmarks/peers.txt constraints.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install -q -c constraints.txt -r benchmarks/peers.txt
	touch $@

.venv-runtimes-%/.installed: tests/runtimes/%.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install -q --disable-pip-version-check --no-deps --no-compile -r $<
	touch $@
