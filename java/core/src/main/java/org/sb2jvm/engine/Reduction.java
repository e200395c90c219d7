package org.sb2jvm.engine;

/**
 * Runs the ONNX operators that work along axes, such as ReduceSum, ArgMax and Softmax. Planning
 * moves those axes to the end, so that the numbers that are combined lie together.
 */
final class Reduction extends PlanStep {
  /** Lists the supported operators that work along axes, under their ONNX names. */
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

  private Reduction(OnnxNode node, Tensor output, Tensor x, int length) {
    super(output, x);
    this.operator = node.operatorAsEnum(Operator.values());
    this.groups = x.size / length;
    this.length = length;
  }

  static Tensor planReduce(GraphPlanner planner, OnnxNode node) {
    int[] axes;
    if (node.operator.equals("ReduceSum")) {
      node.requireInputCountAndKnownAttributes(1, 2, "keepdims", "noop_with_empty_axes");
      node.requireDefaultAttribute("noop_with_empty_axes", 0);
      axes = node.hasInput(1) ? planner.constantIntegerInput(node, 1).decodeIntegers() : new int[0];
    } else {
      node.requireInputCountAndKnownAttributes(1, 1, "keepdims", "axes");
      axes = node.intsAttribute("axes");
    }
    Tensor x = planner.floatInput(node, 0);
    return planReductionOverAxes(
        planner.builder, node, x, axes.length == 0 ? Shapes.indicesBelow(x.rank()) : axes);
  }

  static Tensor planArgMax(GraphPlanner planner, OnnxNode node) {
    node.requireInputCountAndKnownAttributes(1, 1, "axis", "keepdims", "select_last_index");
    node.requireDefaultAttribute("select_last_index", 0);
    Tensor x = planner.floatInput(node, 0);
    if (x.size > MAX_CHOICES) {
      throw new UnsupportedModelException("it has more than " + MAX_CHOICES + " choices");
    }
    return planReductionOverAxes(planner.builder, node, x, node.intAttribute("axis", 0));
  }

  static Tensor planSoftmax(GraphPlanner planner, OnnxNode node) {
    node.requireInputCountAndKnownAttributes(1, 1, "axis");
    PlanBuilder builder = planner.builder;
    Tensor x = planner.floatInput(node, 0);
    int axis = Shapes.resolveNegativeIndex(node.intAttribute("axis", -1), x.rank());
    int[] swap = Shapes.indicesBelow(x.rank());
    swap[axis] = x.rank() - 1;
    swap[x.rank() - 1] = axis;
    Tensor source = CopyStep.toRowMajor(builder, TensorViews.transpose(builder, x, swap));
    Tensor result = builder.allocateTensor(source.shape);
    builder.addOrConstantFoldStep(new Reduction(node, result, source, x.shape[axis]));
    return TensorViews.transpose(builder, result, swap);
  }

  private static Tensor planReductionOverAxes(
      PlanBuilder builder, OnnxNode node, Tensor x, int... axes) {
    boolean[] reduced = new boolean[x.rank()];
    for (int axis : axes) {
      reduced[Shapes.resolveNegativeIndex(axis, x.rank())] = true;
    }
    int[] kept = node.intAttribute("keepdims", 1) == 0 ? new int[0] : new int[] {1};
    int[] shape = x.shape;
    int[] order = Shapes.indicesBelow(x.rank());
    int end = x.rank();
    for (int axis = x.rank() - 1; axis >= 0; axis--) {
      if (reduced[axis]) {
        shape = Shapes.replaceDimensions(shape, axis, axis + 1, kept);
        end--;
        System.arraycopy(order, axis + 1, order, axis, end - axis);
        order[end] = axis;
      }
    }
    Tensor source = CopyStep.toRowMajor(builder, TensorViews.transpose(builder, x, order));
    Tensor result = builder.allocateTensor(shape);
    builder.addOrConstantFoldStep(new Reduction(node, result, source, x.size / result.size));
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
          out[group] = (float) sumAlongReducedAxes(x, start);
          break;
        case ReduceMean:
          out[group] = (float) (sumAlongReducedAxes(x, start) / length);
          break;
        case ReduceMax:
          out[group] = x[indexOfLargest(x, start)];
          break;
        case ArgMax:
          int best = indexOfLargest(x, start);
          out[group] = Float.isNaN(x[best]) ? Float.NaN : best - start;
          break;
        default:
          computeSoftmax(x, out, start);
      }
    }
  }

  private double sumAlongReducedAxes(float[] x, int start) {
    // The even and the odd terms are summed separately, because each addition to a single sum would
    // wait for the one before.
    double even = length % 2 == 0 ? 0 : x[start + length - 1];
    double odd = 0;
    for (int i = start + 1; i < start + length; i += 2) {
      even += x[i - 1];
      odd += x[i];
    }
    return even + odd;
  }

  /**
   * Returns the index of the first largest number in the group that begins at {@code start}, or of
   * the group's first NaN if it has one.
   */
  private int indexOfLargest(float[] x, int start) {
    int best = start;
    for (int i = start; i < start + length; i++) {
      if (Float.isNaN(x[i])) {
        return i;
      }
      best = x[i] > x[best] ? i : best;
    }
    return best;
  }

  private void computeSoftmax(float[] x, float[] out, int start) {
    // The maximum is found with Math.max, which needs no branch. A branch would often be
    // mispredicted.
    float largest = Float.NEGATIVE_INFINITY;
    for (int i = start; i < start + length; i++) {
      largest = Math.max(largest, x[i]);
    }
    for (int i = start; i < start + length; i++) {
      out[i] = (float) Math.exp(x[i] - largest);
    }
    float total = (float) sumAlongReducedAxes(out, start);
    for (int i = start; i < start + length; i++) {
      out[i] /= total;
    }
  }
}
