# Each target installs what it lacks into $(ZARRPLAN_TOOLS). See docs/development.md.

export ZARRPLAN_TOOLS ?= $(CURDIR)/.tools
export PATH := $(ZARRPLAN_TOOLS)/bin:$(PATH)
PYTHON := $(ZARRPLAN_TOOLS)/python/bin/python
# One profile and one feature set, so that the binary and the tests share compiled dependencies.
PROFILE := --release --locked
FLAGS := $(PROFILE) --features reference-readers

.PHONY: page build demo setup lint test bench
.NOTPARALLEL:

page:
	scripts/build-page

build: page
	@scripts/setup/cmake
	cargo build $(FLAGS) --bins --examples

demo: build
	target/release/examples/sample_archive demo/archive
	target/release/zarrplan convert demo/archive demo/archive.zarr --overwrite
	@echo "For the web page, run: target/release/zarrplan serve"

setup:
	@set -e; for tool in scripts/setup/*; do $$tool; done

lint: setup
	cargo fmt --all --check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m ruff check
	$(PYTHON) -m mypy
	cargo clippy $(FLAGS) --all-targets -- -D warnings
	cargo clippy $(PROFILE) --all-targets -- -D warnings
	scripts/cargo-wasm clippy $(PROFILE) --package zarrplan-core --package zarrplan-web -- -D warnings
	cargo clippy $(PROFILE) --target-dir target/wasm/host --package zarrplan-bindgen -- -D warnings

test: lint build
	cargo test $(FLAGS)
	$(PYTHON) -m pytest --numprocesses auto --maxprocesses 8 --dist worksteal

# make bench SUITE=convert ARGS='--repeats 1 --rows era5'
bench: setup build
	$(PYTHON) -m tests.bench $(SUITE) $(ARGS)
