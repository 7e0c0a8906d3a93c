"""Races the programs of workloads/ against PyTorch."""
