"""ONNX's operators, in terms of the shared table. An entry gives a node's results."""

from tilewright._onnx.operators import arithmetic, indexing, layers, quantized, reducing

TABLE = arithmetic.TABLE | indexing.TABLE | reducing.TABLE | layers.TABLE | quantized.TABLE
