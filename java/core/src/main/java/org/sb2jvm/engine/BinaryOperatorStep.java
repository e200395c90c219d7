package org.sb2jvm.engine;

/** Runs an elementwise ONNX operator of two tensors, such as Add or Greater, after broadcasting. */
final class BinaryOperatorStep extends PlanStep {
  /** Lists the supported elementwise operators of two tensors, under their ONNX names. */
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
     * This pseudo-operator stands for Equal of a tensor with itself, which is how a graph asks
     * which numbers are not NaN.
     */
    IsNumber
  }

  private final Operator operator;
  private final int size;

  private BinaryOperatorStep(Operator operator, Tensor output, Tensor a, Tensor b) {
    super(output, a, b);
    this.operator = operator;
    this.size = output.size;
  }

  static Tensor planAdd(PlanBuilder builder, Tensor left, Tensor right) {
    return planOperator(builder, Operator.Add, left, right);
  }

  static Tensor planOperator(GraphPlanner planner, OnnxNode node) {
    node.requireInputCountAndKnownAttributes(2, 2);
    Tensor a = planner.floatInput(node, 0);
    Operator operator = node.operatorAsEnum(Operator.values());
    if (operator == Operator.Equal && node.inputs.get(0).equals(node.inputs.get(1))) {
      operator = Operator.IsNumber;
    }
    return planOperator(planner.builder, operator, a, planner.floatInput(node, 1));
  }

  private static Tensor planOperator(
      PlanBuilder builder, Operator operator, Tensor left, Tensor right) {
    int[] shape = Shapes.broadcast(left.shape, right.shape);
    Tensor a = TensorViews.broadcastTo(builder, left, shape);
    Tensor b = TensorViews.broadcastTo(builder, right, shape);
    if (operator == Operator.Mul && (builder.isKnownZeros(a) || builder.isKnownZeros(b))) {
      return builder.knownZeros(shape);
    }
    if (operator == Operator.Add && (builder.isKnownZeros(a) || builder.isKnownZeros(b))) {
      return builder.isKnownZeros(a) ? b : a;
    }
    // The result keeps the memory layout of an operand that is not constant, such as an image with
    // its channels last.
    Tensor model = builder.isConstant(a) || left.size < right.size ? b : a;
    if (!model.isPermutationOfBuffer()) {
      model = new Tensor(model.slot, shape, null);
    }
    a = CopyStep.toRowMajor(builder, TensorViews.permuteToMemoryOrderOf(a, model));
    b = CopyStep.toRowMajor(builder, TensorViews.permuteToMemoryOrderOf(b, model));
    Tensor result = builder.allocateTensor(shape);
    builder.addOrConstantFoldStep(new BinaryOperatorStep(operator, result, a, b));
    if (operator == Operator.Equal) {
      builder.markSparse(result);
    }
    return result.withMemoryOrderOf(model);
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
        kernels.multiplyElementwise(a, b, out, size);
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
          out[i] = Float.isNaN(a[i]) || Float.isNaN(b[i]) ? Float.NaN : applyOperator(a[i], b[i]);
        }
    }
  }

  private float applyOperator(float a, float b) {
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
