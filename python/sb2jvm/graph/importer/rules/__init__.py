"""Registers the rules that rewrite each ONNX operator with the operators that all of sb2jvm's engines support."""

from sb2jvm.graph.importer.rules import (  # noqa: F401
    elementwise,
    fallback,
    images,
    indexing,
    layout,
    normalization,
    products,
    recurrent,
    reductions,
    trigonometry,
)
