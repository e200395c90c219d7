package org.sb2jvm.engine;

/** Plans the operators that only rearrange numbers. */
final class Layout {
  private Layout() {}

  static Tensor reshape(Planner planner, Node node) {
    node.expect(2, 2, "allowzero");
    Tensor source = planner.moved(node, 0);
    int[] shape = planner.integers(node, 1).integers();
    for (int axis = 0; axis < shape.length; axis++) {
      if (shape[axis] == -1) {
        shape[axis] = source.size / Shapes.size(Shapes.with(shape, axis, 1));
      }
    }
    return source.reshape(shape);
  }

  static Tensor transpose(Planner planner, Node node) {
    node.expect(1, 1, "perm");
    Tensor source = planner.moved(node, 0);
    int[] reversed = new int[source.rank()];
    for (int i = 0; i < reversed.length; i++) {
      reversed[i] = reversed.length - 1 - i;
    }
    return Views.transpose(planner.schedule, source, node.integers("perm", reversed));
  }

  static Tensor slice(Planner planner, Node node) {
    node.expect(3, 5);
    Tensor result = planner.moved(node, 0);
    int[] starts = planner.integers(node, 1).integers();
    int[] ends = planner.integers(node, 2).integers();
    int[] axes = node.has(3) ? planner.integers(node, 3).integers() : Shapes.range(starts.length);
    if (ends.length != starts.length || axes.length != starts.length) {
      throw new UnsupportedModelException("its starts, ends and axes differ in length");
    }
    if (starts.length > result.rank()) {
      throw new UnsupportedModelException("it names an axis twice");
    }
    for (int step : node.has(4) ? planner.integers(node, 4).integers() : new int[0]) {
      if (step != 1) {
        throw new UnsupportedModelException("it has a step of " + step + ", expected 1");
      }
    }
    for (int i = 0; i < starts.length; i++) {
      int axis = Shapes.resolve(axes[i], result.rank());
      int length = result.shape[axis];
      int start = clamp(starts[i], length);
      result = Views.slice(planner.schedule, result, axis, start, clamp(ends[i], length));
    }
    return result;
  }

  private static int clamp(int bound, int length) {
    return bound < 0 ? Math.max(0, bound + length) : Math.min(bound, length);
  }

  static Tensor gather(Planner planner, Node node) {
    node.expect(2, 2, "axis");
    Tensor source = planner.moved(node, 0);
    Initializer indices = planner.integers(node, 1);
    int axis = Shapes.resolve(node.integer("axis", 0), source.rank());
    return Views.gather(planner.schedule, source, axis, indices.integers())
        .reshape(Shapes.splice(source.shape, axis, axis + 1, indices.shape));
  }

  static Tensor concat(Planner planner, Node node) {
    node.expect(1, Integer.MAX_VALUE, "axis");
    Tensor[] parts = new Tensor[node.inputs.size()];
    for (int i = 0; i < parts.length; i++) {
      parts[i] = planner.moved(node, i);
    }
    int axis = Shapes.resolve(node.integer("axis", Integer.MAX_VALUE), parts[0].rank());
    return Copy.concat(planner.schedule, axis, parts);
  }
}
