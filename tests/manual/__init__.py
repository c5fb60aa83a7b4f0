"""The README and the pages of docs, run and checked as they stand."""
