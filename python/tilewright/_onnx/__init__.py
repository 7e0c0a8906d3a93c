"""Reads ONNX models, and plans their runs. See docs/models.md.

    loading ─► importer ─► graph ─► programs ─► plan

For each node the importer infers `shapes`, as `formulas` of the model's `dimensions`. It then
computes the node on the host (`folding`), or translates it (`operators`), or expands its
definition (`functions`).
"""
