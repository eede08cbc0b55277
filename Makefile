# Every target sets up what it needs under .envs/. docs/development.md says what the machine must have.

ENVS := $(CURDIR)/.envs
UV := $(ENVS)/uv/bin/uv
WHEEL := $(ENVS)/wheel-built$(CARGO_PROFILE_RELEASE_OPT_LEVEL)
MAIN := $(ENVS)/3.12/bin
SOURCES := pyproject.toml setup.py Cargo.toml Cargo.lock \
	$(shell find protocol probe server editors/view editors/jupyterlab -type f -print \
		-o -regex '.*/\(node_modules\|out\|labextension\|_view\|__pycache__\|.*egg-info\)' -prune)
APT := apt-get update -qq && apt-get install -y -qq --no-install-recommends
compare = PYTHONPATH=tests $(1) -m outside
npm-packages = $(patsubst %,editors/%/node_modules/.package-lock.json,$(1))

# Which of tests/requirements/ each Python is tested with.
requirements-3.10 := oldest
requirements-3.11 := main
requirements-3.12 := libraries
requirements-3.13 := newest
requirements-3.14 := newest
requirements-3.12.0 := main
# A version stands for its newest patch release. The interpreter's own bugs are in the first.
NEWEST := 3.10 3.11 3.12 3.13 3.14
OLDEST := $(NEWEST:%=%.0)
# One that has CPython's own tests, which conda-forge leaves out.
SUITE_PYTHON := /usr/bin/python3

export UV_SYSTEM_CERTS := 1
export UV_HTTP_TIMEOUT := 300
# Without cached bytecode, each `import torch` takes seconds longer.
unexport PYTHONDONTWRITEBYTECODE
export PYO3_BUILD_EXTENSION_MODULE := 1

.PHONY: demo wheel vsix check test lint lint-rust test-rust test-python test-versions test-vscode test-gpu bench published card fuzz generated recordings dev lock
.PHONY: outside test-accuracy test-cpython system-packages downloads test-install running-tests idle-checks
.SECONDARY:
.SECONDEXPANSION:

demo: $(ENVS)/3.12/installed
	@$(MAIN)/vramlens run --simulate 16GiB examples/leak.ipynb 2>&1

wheel: $(WHEEL)

vsix: $(WHEEL) $(call npm-packages,view vscode)
	rm -rf editors/vscode/bundled
	$(ENVS)/uv/bin/pip install -q --no-deps --no-compile --ignore-requires-python --target editors/vscode/bundled dist/*.whl
	cd editors/vscode && npm run package

# All that needs no PyTorch.
check: lint-rust test-rust

# `ALL=1` repeats more of the tests on each version.
# Two at a time, so that downloads overlap with the build. The server is not optimised, which builds far sooner.
test: export CARGO_PROFILE_RELEASE_OPT_LEVEL := 0
test:
	$(MAKE) $(UV) system-packages
	$(MAKE) -j2 --output-sync wheel downloads
	$(MAKE) -j2 --output-sync running-tests idle-checks

downloads:
	$(MAKE) -j1 $(patsubst %,$(ENVS)/%/ready,tools kernel suite card $(NEWEST) $(OLDEST)) $(ENVS)/nvim/bin/nvim \
		$(ENVS)/code-server/bin/code-server $(call npm-packages,view vscode jupyterlab)

# With nothing to wait for, the longest job starts first.
running-tests:
	$(MAKE) -j1 test-python vsix
	$(MAKE) -j2 --output-sync -o vsix -o system-packages test-vscode test-accuracy test-versions

# These take the time that the tests spend waiting. The wheel's profile has the dependencies built already.
idle-checks:
	nice -n 19 $(MAKE) -j1 lint test-rust $(if $(ALL),,PROFILE=--release)

lint-rust:
	cargo fmt --check
	python3 tests/layers.py
	cargo clippy -q $(PROFILE) --locked --workspace --all-targets --all-features -- -D warnings

lint: lint-rust $(ENVS)/tools/ready $(call npm-packages,view vscode jupyterlab)
	$(ENVS)/tools/bin/ruff check
	$(ENVS)/tools/bin/ruff format --check
	$(ENVS)/tools/bin/mypy
	cd editors/view && node schema.mjs --check
	cd editors/vscode && npm run lint
	cd editors && vscode/node_modules/.bin/tsc -p view && vscode/node_modules/.bin/tsc -p jupyterlab
	cd editors && vscode/node_modules/.bin/eslint -c vscode/eslint.config.mjs --max-warnings 0 view/src jupyterlab/src

test-rust:
	cargo test -q $(PROFILE) --locked --workspace --all-features --exclude vramlens-probe

# JupyterLab's tests run their kernels in the environment that has no vramlens.
test-python: $(ENVS)/3.12/installed $(ENVS)/kernel/ready $(ENVS)/nvim/bin/nvim system-packages
	KERNEL_PYTHON=$(ENVS)/kernel/bin/python NVIM=$(ENVS)/nvim/bin/nvim $(MAIN)/python -m pytest -q -n 2 --dist worksteal

# The oldest and newest are tested on PyTorch and IPython; those between, on Python's frames. `ALL=1` has the whole of each.
BY_PYTHON := figures $(if $(ALL),holders harmless)
BY_LIBRARIES := figures holders looking notebooks \
	$(if $(ALL),harmless harmless_kernel oom ledger leaks pinned editor command nvml faults access outputs)
tests-3.10 := $(BY_LIBRARIES)
tests-3.11 := $(BY_PYTHON)
tests-3.13 := $(BY_PYTHON)
tests-3.14 := $(BY_LIBRARIES)
SIMULATED := tests/test_fit.py::test_what_it_needs_is_the_smallest_card_that_it_runs_on
unmarked-3.10 := $(SIMULATED) tests/test_routine.py tests/test_ledger.py::test_on_two_devices
unmarked-3.14 := $(if $(ALL),$(SIMULATED) tests/test_simulate.py) tests/test_routine.py
test-versions: test-python-3.10 test-python-3.14 test-python-3.11 test-python-3.13 test-cpython $(OLDEST:%=test-oldest-%)
test-python-%: $(ENVS)/%/installed
	$(ENVS)/$*/bin/python -m pytest -q -p no:cacheprovider -m gpu -k 'not test_nvml or cache or sampled' \
		$(tests-$*:%=tests/test_%.py)
	$(ENVS)/$*/bin/python -m pytest -q -p no:cacheprovider -m 'not gpu' tests/test_figures.py $(unmarked-$*)

# Pytest itself does not run on 3.10.0.
test-oldest-%: $(ENVS)/%/installed
	$(call compare,$(ENVS)/$*/bin/python) threaded 0 1
	$(if $(filter 3.12.0,$*),$(ENVS)/$*/bin/python -m pytest -q -p no:cacheprovider tests/test_looking.py -k 'not a_fault')

test-cpython: $(ENVS)/suite/installed
	$(ENVS)/suite/bin/python -m pytest -q -p no:cacheprovider tests/test_outside.py -k cpython

# With PYTHON=... it sets nothing up, and runs PARTS there.
outside: $(if $(PYTHON),,$(patsubst %,$(ENVS)/%/installed,suite outside $(NEWEST) $(OLDEST)))
ifdef PYTHON
	$(call compare,$(PYTHON)) $(PARTS)
else
	$(call compare,$(ENVS)/suite/bin/python) cpython
	$(call compare,$(ENVS)/outside/bin/python) libraries samples debug_allocator valgrind
	for version in $(NEWEST) $(OLDEST); do $(call compare,$(ENVS)/$$version/bin/python) threaded samples 10 || exit; done
endif

test-accuracy: $(ENVS)/card/installed
	$(ENVS)/card/bin/python -m pytest -q -p no:cacheprovider tests/test_accuracy.py

test-vscode: vsix $(ENVS)/kernel/ready $(ENVS)/code-server/bin/code-server system-packages
	cd editors/vscode && CODE_SERVER_PREFIX=$(ENVS)/code-server KERNEL_PYTHON=$(ENVS)/kernel/bin/python \
		python3 ../../tests/support/simulator.py bundled/vramlens npm test

test-install: $(ENVS)/3.12/installed
	INSTALL_FROM=git+file://$(CURDIR) $(MAIN)/python -m pytest -q tests/test_install.py

# With PYTHON=..., these two and `card` set nothing up, and so work offline where the wheel is installed.
test-gpu: $(if $(PYTHON),,$(ENVS)/3.12/installed)
	$(or $(PYTHON),$(MAIN)/python) -m pytest -q -rs -m gpu
	PYTHONPATH=tests:$$PYTHONPATH $(or $(PYTHON),$(MAIN)/python) -m benchmarks nvml

bench: $(if $(PYTHON),,$(ENVS)/bench/installed)
	PYTHONPATH=tests:$$PYTHONPATH $(or $(PYTHON),$(ENVS)/bench/bin/python) -m benchmarks $(PARTS)

published: $(ENVS)/published/installed
	PYTHONPATH=tests $(ENVS)/published/bin/python -m benchmarks published

card: $(if $(PYTHON),,$(ENVS)/card/installed)
	PYTHONPATH=tests:$$PYTHONPATH $(or $(PYTHON),$(ENVS)/card/bin/python) -m benchmarks card

CASES := 20000
fuzz:
	PROPTEST_CASES=$(CASES) PROPTEST_RNG_SEED=$$(date +%s) cargo test -q --release --workspace --exclude vramlens-probe

generated: $(call npm-packages,view)
	UPDATE_EXPECT=1 $(MAKE) test-rust
	cd editors/view && node schema.mjs

recordings: $(ENVS)/3.12/installed
	$(MAIN)/python tests/record.py $(NAMES)
	UPDATE_EXPECT=1 cargo test -q -p vramlens-report --test main replay

# Debug builds, put over the installed wheel's. The next `make test` installs the wheel again.
dev: $(ENVS)/3.12/ready
	test -x $(MAIN)/vramlens || $(MAKE) $(ENVS)/3.12/installed
	cargo build -q -p vramlens -p vramlens-probe -p vramlens-simulator
	rm -f $(ENVS)/3.12/installed
	install target/debug/vramlens $(MAIN)
	install target/debug/lib_probe.so $(ENVS)/3.12/lib/python3.12/site-packages/vramlens/_probe.abi3.so
	install target/debug/lib_simulator.so $(ENVS)/3.12/lib/python3.12/site-packages/vramlens/_simulator.abi3.so
	cp -r --remove-destination probe/python/vramlens $(ENVS)/3.12/lib/python3.12/site-packages

lock: $(UV)
	cd tests/requirements && for set in tools:3.12 oldest:3.10 main:3.11 libraries:3.12 bench:3.12 published:3.12 card:3.12 outside:3.12 newest:3.13; do \
		$(UV) pip compile -q --no-header --no-annotate --python-version $${set#*:} $${set%:*}.in -o $${set%:*}.txt || exit; done

$(UV):
	python3 -m venv $(ENVS)/uv
	$(ENVS)/uv/bin/pip install -q uv==0.13.15

$(WHEEL): $(SOURCES) | $(UV)
	rm -rf build dist/*.whl $(ENVS)/wheel-built*
	$(UV) build -q --wheel --python $(ENVS)/uv/bin/python --out-dir dist
	touch $@

# conda-forge's Python where there is micromamba; otherwise uv finds or downloads one.
define environment
	rm -rf $(@D)
	if command -v micromamba >/dev/null; then \
		test -x $(ENVS)/python-$(1)/bin/python || micromamba create -q -y -p $(ENVS)/python-$(1) -c conda-forge python=$(1); \
		$(UV) venv -q --python $(ENVS)/python-$(1)/bin/python $(@D); \
	else $(UV) venv -q --python $(1) $(@D); fi
	$(UV) pip sync -q --python $(@D) $<
	touch $@
endef

$(ENVS)/%/ready: tests/requirements/$$(or $$(requirements-$$*),$$(requirements-$$(basename $$*))).txt | $(UV)
	$(call environment,$*)

$(ENVS)/tools/ready: tests/requirements/tools.txt | $(UV)
	$(call environment,3.12)

$(ENVS)/bench/ready $(ENVS)/published/ready $(ENVS)/card/ready $(ENVS)/outside/ready: $(ENVS)/%/ready: tests/requirements/%.txt | $(UV)
	$(call environment,3.12)

# vramlens is not installed here: the extensions must bring it. This is Ubuntu 24.04's Python.
$(ENVS)/kernel/ready: tests/requirements/main.txt | $(UV)
	$(call environment,3.12.3)

$(ENVS)/suite/ready: tests/requirements/main.txt | $(UV)
	$(SUITE_PYTHON) -c 'import importlib.util as it; exit(not it.find_spec("test.test_gc"))' || { \
		$(APT) python3 && $(APT) lib$$(basename $$(realpath $(SUITE_PYTHON)))-testsuite; }
	$(UV) venv -q --clear --python $(SUITE_PYTHON) $(@D)
	$(UV) pip sync -q --python $(@D) $<
	touch $@

$(ENVS)/%/installed: $(ENVS)/%/ready $(WHEEL)
	$(UV) pip install -q --python $(@D) --reinstall dist/*.whl
	touch $@

$(ENVS)/code-server/bin/code-server:
	micromamba create -q -y -p $(ENVS)/code-server -c conda-forge code-server=4.114.0

$(ENVS)/nvim/bin/nvim:
	micromamba create -q -y -p $(ENVS)/nvim -c conda-forge nvim

editors/%/node_modules/.package-lock.json: editors/%/package-lock.json
	cd editors/$* && npm ci --no-audit --no-fund

system-packages:
	command -v "$${CHROMIUM:-chromium}" && command -v pgrep || \
		{ $(APT) chromium fonts-dejavu-core procps; }
