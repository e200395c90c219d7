"""The ONNX graph, which is the only definition of the maths, and the lowering of a description to it."""
