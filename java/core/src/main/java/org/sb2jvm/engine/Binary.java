package org.sb2jvm.engine;

import java.util.Arrays;

/** Combines two tensors number by number, after broadcasting. */
final class Binary extends Step {
  /** Named as in ONNX. */
  private enum Operator {
    Add,
    Sub,
    Mul,
    Div,
    Min,
    Max,
    Pow,
    Greater,
    Equal
  }

  private final Kernels kernels;
  private final Operator operator;
  private final int size;

  private Binary(Kernels kernels, Operator operator, Tensor output, Tensor a, Tensor b) {
    super(output, a, b);
    this.kernels = kernels;
    this.operator = operator;
    this.size = output.size;
  }

  static Tensor plan(Planner planner, Node node) {
    node.expect(2, 2);
    Tensor a = planner.input(node, 0);
    return plan(planner.schedule, node.operatorIn(Operator.values()), a, planner.input(node, 1));
  }

  private static Tensor plan(Schedule schedule, Operator operator, Tensor left, Tensor right) {
    int[] shape = Shapes.broadcast(left.shape, right.shape);
    Tensor a = Views.expand(schedule, left, shape);
    Tensor b = Views.expand(schedule, right, shape);
    if (operator == Operator.Mul && (schedule.isAbsent(a) || schedule.isAbsent(b))) {
      return schedule.absent(shape);
    }
    if (operator == Operator.Add && (schedule.isAbsent(a) || schedule.isAbsent(b))) {
      return schedule.isAbsent(a) ? b : a;
    }
    // Images stay in the order that convolutions give them, if the other operand allows it.
    boolean sameOrder = right.size == 1 || Arrays.equals(a.positions, b.positions);
    if (!sameOrder || !a.isCompact()) {
      a = Copy.inOrder(schedule, a);
    }
    if (a.positions == null || right.size == 1) {
      b = Copy.inOrder(schedule, b);
    }
    Tensor result = schedule.allocate(shape);
    schedule.add(new Binary(schedule.kernels, operator, result, a, b));
    if (operator == Operator.Equal) {
      schedule.markSparse(result);
    }
    return result.arrangedLike(a);
  }

  @Override
  void run(Frame frame) {
    float[] a = frame.buffers[inputs[0]];
    float[] b = frame.buffers[inputs[1]];
    float[] out = frame.buffers[output];
    switch (operator) {
      case Add:
        kernels.add(a, b, out, size);
        break;
      case Sub:
        kernels.subtract(a, b, out, size);
        break;
      case Mul:
        kernels.multiply(a, b, out, size);
        break;
      case Div:
        kernels.divide(a, b, out, size);
        break;
      default:
        for (int i = 0; i < size; i++) {
          out[i] = Float.isNaN(a[i]) || Float.isNaN(b[i]) ? Float.NaN : apply(a[i], b[i]);
        }
    }
  }

  private float apply(float a, float b) {
    switch (operator) {
      case Min:
        return Math.min(a, b);
      case Max:
        return Math.max(a, b);
      case Pow:
        return (float) Math.pow(a, b);
      case Greater:
        return a > b ? 1 : 0;
      case Equal:
        return a == b ? 1 : 0;
      default:
        throw new AssertionError(operator);
    }
  }
}
