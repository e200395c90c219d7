package org.sb2jvm.engine;

/**
 * Plans the ONNX operators that only rearrange numbers: Reshape, Transpose, Slice, Gather and
 * Concat.
 */
final class LayoutOperators {
  private LayoutOperators() {}

  static Tensor reshape(GraphPlanner planner, OnnxNode node) {
    node.requireInputCountAndKnownAttributes(2, 2, "allowzero");
    Tensor source = planner.inputOfAnyType(node, 0);
    int[] shape = planner.constantIntegerInput(node, 1).decodeIntegers();
    for (int axis = 0; axis < shape.length; axis++) {
      if (shape[axis] == -1) {
        shape[axis] = source.size / Shapes.elementCount(Shapes.withDimension(shape, axis, 1));
      }
    }
    return source.reshape(shape);
  }

  static Tensor transpose(GraphPlanner planner, OnnxNode node) {
    node.requireInputCountAndKnownAttributes(1, 1, "perm");
    Tensor source = planner.inputOfAnyType(node, 0);
    int[] reversed = new int[source.rank()];
    for (int i = 0; i < reversed.length; i++) {
      reversed[i] = reversed.length - 1 - i;
    }
    return TensorViews.transpose(planner.builder, source, node.intsAttribute("perm", reversed));
  }

  static Tensor slice(GraphPlanner planner, OnnxNode node) {
    node.requireInputCountAndKnownAttributes(3, 5);
    Tensor result = planner.inputOfAnyType(node, 0);
    int[] starts = planner.constantIntegerInput(node, 1).decodeIntegers();
    int[] ends = planner.constantIntegerInput(node, 2).decodeIntegers();
    int[] axes =
        node.hasInput(3)
            ? planner.constantIntegerInput(node, 3).decodeIntegers()
            : Shapes.indicesBelow(starts.length);
    if (ends.length != starts.length || axes.length != starts.length) {
      throw new UnsupportedModelException("its starts, ends and axes differ in length");
    }
    if (starts.length > result.rank()) {
      throw new UnsupportedModelException("it names an axis twice");
    }
    for (int step :
        node.hasInput(4) ? planner.constantIntegerInput(node, 4).decodeIntegers() : new int[0]) {
      if (step != 1) {
        throw new UnsupportedModelException("it has a step of " + step + ", expected 1");
      }
    }
    for (int i = 0; i < starts.length; i++) {
      int axis = Shapes.resolveNegativeIndex(axes[i], result.rank());
      int length = result.shape[axis];
      int start = clampSliceBound(starts[i], length);
      result =
          TensorViews.slice(planner.builder, result, axis, start, clampSliceBound(ends[i], length));
    }
    return result;
  }

  private static int clampSliceBound(int bound, int length) {
    return bound < 0 ? Math.max(0, bound + length) : Math.min(bound, length);
  }

  static Tensor gather(GraphPlanner planner, OnnxNode node) {
    node.requireInputCountAndKnownAttributes(2, 2, "axis");
    Tensor source = planner.inputOfAnyType(node, 0);
    Initializer indices = planner.constantIntegerInput(node, 1);
    int axis = Shapes.resolveNegativeIndex(node.intAttribute("axis", 0), source.rank());
    return TensorViews.gather(planner.builder, source, axis, indices.decodeIntegers())
        .reshape(Shapes.replaceDimensions(source.shape, axis, axis + 1, indices.shape));
  }

  static Tensor concat(GraphPlanner planner, OnnxNode node) {
    node.requireInputCountAndKnownAttributes(1, Integer.MAX_VALUE, "axis");
    Tensor[] parts = new Tensor[node.inputs.size()];
    for (int i = 0; i < parts.length; i++) {
      parts[i] = planner.inputOfAnyType(node, i);
    }
    int axis =
        Shapes.resolveNegativeIndex(node.intAttribute("axis", Integer.MAX_VALUE), parts[0].rank());
    return CopyStep.concat(planner.builder, axis, parts);
  }
}
