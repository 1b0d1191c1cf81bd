"""Benchmarks Rowgate against hand-written programs for the same jobs. Run `scripts/bench`."""
