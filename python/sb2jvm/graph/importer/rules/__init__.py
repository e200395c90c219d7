"""A rule for each operator: it adds nodes of the operator set, or applies other operators that do."""

from sb2jvm.graph.importer.rules import (  # noqa: F401
    elementwise,
    foreign,
    images,
    indexing,
    layout,
    normalization,
    products,
    recurrent,
    reductions,
    trigonometry,
)
