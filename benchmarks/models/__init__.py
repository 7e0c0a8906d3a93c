"""Whole models and small modules under our backend, beside Inductor. See benchmarks/README.md."""
