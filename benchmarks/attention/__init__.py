"""Attention and other chains of products, beside PyTorch. benchmarks/README.md is the guide."""
