PYTHON ?= python3
BIN := .venv/bin
UV := .uv/bin/uv
EXTRAS := neural,gcp,cluster,dev
# Once the extras are installed they stay, because they pin older pandas and Dagster releases.
ENVIRONMENT := $(if $(wildcard .venv/.extras),extras,core)
# uv installs no bytecode, so Python must be allowed to cache it on first import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test lint pins

install: .venv/.extras

demo: .venv/.$(ENVIRONMENT)
	$(BIN)/negcal run demo --out out/demo

# Three processes, as many tests wait on servers. With more threads they would only spin.
test: install
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 3 --dist loadfile $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pin the latest release of each library that resolves, without extras and with all of them.
COMPILE := $(UV) pip compile pyproject.toml --quiet --upgrade --no-header --no-annotate
pins: $(UV)
	$(COMPILE) --python 3.14 --output-file constraints-core.txt
	$(COMPILE) --python 3.14 --output-file constraints.txt --all-extras

$(UV):
	$(PYTHON) -m venv .uv
	.uv/bin/python -m pip install --quiet uv

# uv finds or downloads the Python that .python-version names.
.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --clear .venv

define install_packages
	@echo "Installing $(2) into .venv"
	@$(UV) pip install --quiet --python .venv --constraint $(1) --editable '$(2)' || { \
		command -v $(firstword $(CC)) >/dev/null || echo "Error: there is no C compiler \
	($(CC)), and ncls, sorted_nearest and py2bit must be built from source. Install one \
	(Debian or Ubuntu: apt install build-essential; macOS: xcode-select --install), then \
	run make again." >&2; exit 1; }
	$(BIN)/python -m negcal_assets.precompile
	touch $@
endef

.venv/.core: pyproject.toml constraints-core.txt .venv/pyvenv.cfg | $(UV)
	$(call install_packages,constraints-core.txt,.)

.venv/.extras: pyproject.toml constraints.txt .venv/pyvenv.cfg | $(UV)
	$(call install_packages,constraints.txt,.[$(EXTRAS)])
