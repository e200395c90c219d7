package org.sb2jvm.engine;

/**
 * Computes the operators that work along axes. Planning moves those axes to the end, so that the
 * numbers that are combined lie together.
 */
final class Reduction extends Step {
  /** The constants have the names of ONNX's operators. */
  private enum Operator {
    ReduceSum,
    ReduceMean,
    ReduceMax,
    ArgMax,
    Softmax
  }

  /** ArgMax's indices are held as floats, which are exact up to this number. */
  private static final int MAX_CHOICES = 1 << 24;

  private final Operator operator;
  private final int groups;
  private final int length;

  private Reduction(Node node, Tensor output, Tensor x, int length) {
    super(output, x);
    this.operator = node.operatorIn(Operator.values());
    this.groups = x.size / length;
    this.length = length;
  }

  static Tensor reduce(Planner planner, Node node) {
    int[] axes;
    if (node.operator.equals("ReduceSum")) {
      node.expect(1, 2, "keepdims", "noop_with_empty_axes");
      node.expectDefault("noop_with_empty_axes", 0);
      axes = node.has(1) ? planner.integers(node, 1).integers() : new int[0];
    } else {
      node.expect(1, 1, "keepdims", "axes");
      axes = node.integers("axes");
    }
    Tensor x = planner.input(node, 0);
    return collapse(planner.schedule, node, x, axes.length == 0 ? Shapes.range(x.rank()) : axes);
  }

  static Tensor argMax(Planner planner, Node node) {
    node.expect(1, 1, "axis", "keepdims", "select_last_index");
    node.expectDefault("select_last_index", 0);
    Tensor x = planner.input(node, 0);
    if (x.size > MAX_CHOICES) {
      throw new UnsupportedModelException("it has more than " + MAX_CHOICES + " choices");
    }
    return collapse(planner.schedule, node, x, node.integer("axis", 0));
  }

  static Tensor softmax(Planner planner, Node node) {
    node.expect(1, 1, "axis");
    Schedule schedule = planner.schedule;
    Tensor x = planner.input(node, 0);
    int axis = Shapes.resolve(node.integer("axis", -1), x.rank());
    int[] swap = Shapes.range(x.rank());
    swap[axis] = x.rank() - 1;
    swap[x.rank() - 1] = axis;
    Tensor source = Copy.inOrder(schedule, Views.transpose(schedule, x, swap));
    Tensor result = schedule.allocate(source.shape);
    schedule.add(new Reduction(node, result, source, x.shape[axis]));
    return Views.transpose(schedule, result, swap);
  }

  private static Tensor collapse(Schedule schedule, Node node, Tensor x, int... axes) {
    boolean[] reduced = new boolean[x.rank()];
    for (int axis : axes) {
      reduced[Shapes.resolve(axis, x.rank())] = true;
    }
    int[] kept = node.integer("keepdims", 1) == 0 ? new int[0] : new int[] {1};
    int[] shape = x.shape;
    int[] order = Shapes.range(x.rank());
    int end = x.rank();
    for (int axis = x.rank() - 1; axis >= 0; axis--) {
      if (reduced[axis]) {
        shape = Shapes.splice(shape, axis, axis + 1, kept);
        end--;
        System.arraycopy(order, axis + 1, order, axis, end - axis);
        order[end] = axis;
      }
    }
    Tensor source = Copy.inOrder(schedule, Views.transpose(schedule, x, order));
    Tensor result = schedule.allocate(shape);
    schedule.add(new Reduction(node, result, source, x.size / result.size));
    return result;
  }

  @Override
  void run(PlanMemory memory) {
    float[] x = memory.buffers[inputs[0]];
    float[] out = memory.buffers[output];
    for (int group = 0; group < groups; group++) {
      int start = group * length;
      switch (operator) {
        case ReduceSum:
          out[group] = (float) sum(x, start);
          break;
        case ReduceMean:
          out[group] = (float) (sum(x, start) / length);
          break;
        case ReduceMax:
          out[group] = x[largest(x, start)];
          break;
        case ArgMax:
          int best = largest(x, start);
          out[group] = Float.isNaN(x[best]) ? Float.NaN : best - start;
          break;
        default:
          normalize(x, out, start);
      }
    }
  }

  private double sum(float[] x, int start) {
    // Two sums run side by side, because each addition to one sum waits for the one before.
    double even = length % 2 == 0 ? 0 : x[start + length - 1];
    double odd = 0;
    for (int i = start + 1; i < start + length; i += 2) {
      even += x[i - 1];
      odd += x[i];
    }
    return even + odd;
  }

  /** Returns the position of a NaN, or else of the first of the largest numbers. */
  private int largest(float[] x, int start) {
    int best = start;
    for (int i = start; i < start + length; i++) {
      if (Float.isNaN(x[i])) {
        return i;
      }
      best = x[i] > x[best] ? i : best;
    }
    return best;
  }

  private void normalize(float[] x, float[] out, int start) {
    // Math.max needs no branch, which would often be mispredicted.
    float largest = Float.NEGATIVE_INFINITY;
    for (int i = start; i < start + length; i++) {
      largest = Math.max(largest, x[i]);
    }
    for (int i = start; i < start + length; i++) {
      out[i] = (float) Math.exp(x[i] - largest);
    }
    float total = (float) sum(out, start);
    for (int i = start; i < start + length; i++) {
      out[i] /= total;
    }
  }
}
