"""One module per suite, each with `run(bench)`. `make bench SUITE=name` finds a suite by its file name."""
