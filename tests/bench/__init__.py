"""Benchmarks. Start one with tests/bench/run.sh."""
