package org.sb2jvm.engine;

/** Combines two tensors number by number, after broadcasting. */
final class Binary extends Step {
  /** The constants have the names of ONNX's operators. */
  private enum Operator {
    Add,
    Sub,
    Mul,
    Div,
    Min,
    Max,
    Pow,
    Greater,
    Equal,
    /**
     * This stands for Equal of a tensor with itself, which is how a graph asks which numbers are
     * not NaN.
     */
    IsNumber
  }

  private final Operator operator;
  private final int size;

  private Binary(Operator operator, Tensor output, Tensor a, Tensor b) {
    super(output, a, b);
    this.operator = operator;
    this.size = output.size;
  }

  static Tensor add(Schedule schedule, Tensor left, Tensor right) {
    return plan(schedule, Operator.Add, left, right);
  }

  static Tensor plan(Planner planner, Node node) {
    node.expect(2, 2);
    Tensor a = planner.input(node, 0);
    Operator operator = node.operatorIn(Operator.values());
    if (operator == Operator.Equal && node.inputs.get(0).equals(node.inputs.get(1))) {
      operator = Operator.IsNumber;
    }
    return plan(planner.schedule, operator, a, planner.input(node, 1));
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
    // The result keeps the memory layout of an operand that is not constant, such as an image with
    // its channels last.
    Tensor model = schedule.isConstant(a) || left.size < right.size ? b : a;
    if (!model.isPermutation()) {
      model = new Tensor(model.slot, shape, null);
    }
    a = Copy.inOrder(schedule, Views.inBufferOrder(a, model));
    b = Copy.inOrder(schedule, Views.inBufferOrder(b, model));
    Tensor result = schedule.allocate(shape);
    schedule.add(new Binary(operator, result, a, b));
    if (operator == Operator.Equal) {
      schedule.markSparse(result);
    }
    return result.arrangedLike(model);
  }

  @Override
  void run(PlanMemory memory) {
    float[] a = memory.buffers[inputs[0]];
    float[] b = memory.buffers[inputs[1]];
    float[] out = memory.buffers[output];
    Kernels kernels = memory.kernels;
    switch (operator) {
      case Add:
        kernels.add(a, b, out, size);
        break;
      case Sub:
        kernels.subtract(a, b, out, size);
        break;
      case Mul:
        kernels.times(a, b, out, size);
        break;
      case Div:
        kernels.divide(a, b, out, size);
        break;
      case IsNumber:
        for (int i = 0; i < size; i++) {
          out[i] = Float.isNaN(a[i]) ? 0 : 1;
        }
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
