"""This package holds the benchmarks that produce the figures in docs/performance.md."""
