"""The benchmarks that are written in Python. See README.md."""
