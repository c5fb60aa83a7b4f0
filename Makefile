# Each target installs what it lacks into $(ZARRPLAN_TOOLS). See docs/development.md.

export ZARRPLAN_TOOLS ?= $(CURDIR)/.tools
export PATH := $(ZARRPLAN_TOOLS)/bin:$(PATH)
PYTHON := $(ZARRPLAN_TOOLS)/python/bin/python
BUILT := $(or $(CARGO_TARGET_DIR),target)/release
export ZARRPLAN ?= $(abspath $(BUILT))/zarrplan
# One profile and one feature set, so that the binary and the tests share compiled dependencies.
PROFILE := --release --locked
FLAGS := $(PROFILE) --features reference-readers

.PHONY: page build demo setup lint test fuzz bench chart dist test-install
.NOTPARALLEL:

page:
	scripts/build-page

build: page
	@scripts/setup/cmake
	cargo build $(FLAGS) --bins --examples

demo: build
	$(BUILT)/examples/sample_archive demo/archive
	$(BUILT)/zarrplan convert demo/archive demo/archive.zarr --overwrite
	@echo "For the web page, run: $(BUILT)/zarrplan serve"

setup:
	@set -e; for tool in scripts/setup/*; do $$tool; done

lint: setup
	cargo fmt --all --check
	cargo fmt --manifest-path fuzz/Cargo.toml --check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m ruff check
	$(PYTHON) -m mypy
	cargo clippy $(FLAGS) --all-targets -- -D warnings
	cargo clippy $(PROFILE) --all-targets -- -D warnings
	scripts/cargo-wasm clippy $(PROFILE) --package zarrplan-core --package zarrplan-web -- -D warnings
	cargo clippy $(PROFILE) --target-dir target/wasm/host --package zarrplan-bindgen -- -D warnings
	RUSTDOCFLAGS='-D warnings' cargo doc $(FLAGS) --no-deps

test: lint build
	cargo test $(FLAGS)
	$(PYTHON) -m pytest --numprocesses auto --maxprocesses 8 --dist worksteal

# make fuzz ARGS='60 hdf5 json'
fuzz:
	@scripts/setup/python
	fuzz/run $(ARGS)

# make bench SUITE=convert ARGS='--repeats 1 --rows era5'
bench: setup build
	$(PYTHON) -m tests.bench $(SUITE) $(ARGS)

# Draws the README's chart from the tables of docs/benchmarks.md.
chart:
	@scripts/setup/python
	$(PYTHON) scripts/chart.py

dist: page
	@scripts/setup/python
	scripts/dist

# Installs in every way that docs/install.md names. It compiles everything three times, so `test` leaves it out.
test-install: dist
	$(PYTHON) -m pytest --verbose tests/install/trials.py
