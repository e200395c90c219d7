package org.sb2jvm.engine;

/** Runs an elementwise ONNX operator of one tensor, such as Tanh or Clip. */
final class UnaryOperatorStep extends PlanStep {
  /** Lists the supported elementwise operators of one tensor, under their ONNX names. */
  private enum Function {
    Tanh,
    Sigmoid,
    Relu,
    Clip,
    Neg,
    Abs,
    Sign,
    Floor,
    Exp,
    Log,
    Sqrt,
    Erf,
    Sin,
    Cos,
    LeakyRelu,
    Elu,
    Selu,
    Softplus,
    Softsign
  }

  /**
   * Adding this constant to a float that is not negative, and subtracting it again, rounds the
   * float to a whole number.
   */
  private static final float ADDEND_THAT_ROUNDS_TO_INTEGER = 1 << 23;

  private static final float SELU_ALPHA = 1.6732632f;
  private static final float SELU_GAMMA = 1.050701f;

  private final Function function;
  private final int size;

  /** These two parameters are Clip's bounds, or an activation's alpha and gamma. */
  private final float firstParameter;

  private final float secondParameter;

  private UnaryOperatorStep(Function function, Tensor output, Tensor x, float[] parameters) {
    super(output, x);
    this.function = function;
    this.size = output.size;
    this.firstParameter = parameters[0];
    this.secondParameter = parameters[1];
  }

  static Tensor planOperator(GraphPlanner planner, OnnxNode node) {
    Function function = node.operatorAsEnum(Function.values());
    float[] parameters = readParameters(planner, node, function);
    PlanBuilder builder = planner.builder;
    Tensor x = planner.floatInput(node, 0);
    Tensor source = CopyStep.toCompactBuffer(builder, x);
    boolean relu = function == Function.Relu;
    Tensor result = builder.allocateTensor(x.shape);
    // A relu is fused into a copy of the step before it. The original step is dropped later, unless
    // another step needs its output.
    PlanStep fused = relu ? builder.copyOfLastStepWithRelu(source, result) : null;
    builder.addOrConstantFoldStep(
        fused != null ? fused : new UnaryOperatorStep(function, result, source, parameters));
    if (relu) {
      builder.markSparse(result);
    }
    return result.withMemoryOrderOf(source);
  }

  private static float[] readParameters(GraphPlanner planner, OnnxNode node, Function function) {
    switch (function) {
      case Clip:
        node.requireInputCountAndKnownAttributes(1, 3);
        return new float[] {
          readClipBound(planner, node, 1, -Float.MAX_VALUE),
          readClipBound(planner, node, 2, Float.MAX_VALUE)
        };
      case LeakyRelu:
      case Elu:
        node.requireInputCountAndKnownAttributes(1, 1, "alpha");
        return new float[] {node.floatAttribute("alpha", function == Function.Elu ? 1 : 0.01f), 1};
      case Selu:
        node.requireInputCountAndKnownAttributes(1, 1, "alpha", "gamma");
        return new float[] {
          node.floatAttribute("alpha", SELU_ALPHA), node.floatAttribute("gamma", SELU_GAMMA)
        };
      default:
        node.requireInputCountAndKnownAttributes(1, 1);
        return new float[2];
    }
  }

  private static float readClipBound(
      GraphPlanner planner, OnnxNode node, int index, float standard) {
    if (!node.hasInput(index)) {
      return standard;
    }
    float bound = planner.builder.constantInRowMajor(planner.floatInput(node, index).reshape())[0];
    if (Float.isNaN(bound)) {
      throw new UnsupportedModelException("a bound is NaN");
    }
    return bound;
  }

  @Override
  void run(PlanMemory memory) {
    float[] x = memory.buffers[inputs[0]];
    float[] out = memory.buffers[output];
    Kernels kernels = memory.kernels;
    switch (function) {
      case Tanh:
        kernels.tanh(x, 1, 0, out, size);
        break;
      case Sigmoid:
        kernels.tanh(x, 0.5f, 0.5f, out, size);
        break;
      case Relu:
        kernels.clip(x, 0, Float.POSITIVE_INFINITY, out, size);
        break;
      case Clip:
        kernels.clip(x, firstParameter, secondParameter, out, size);
        break;
      case Neg:
        for (int i = 0; i < size; i++) {
          out[i] = -x[i];
        }
        break;
      case Abs:
        for (int i = 0; i < size; i++) {
          out[i] = Math.abs(x[i]);
        }
        break;
      case Floor:
        floor(x, out, kernels);
        break;
      case Erf:
        Activations.erf(x, out, size, memory);
        break;
      case Elu:
      case Selu:
        Activations.elu(x, firstParameter, secondParameter, out, size, memory);
        break;
      case LeakyRelu:
        // LeakyRelu uses Math.max and Math.min, which need no branch. A branch would be
        // mispredicted half the time.
        for (int i = 0; i < size; i++) {
          out[i] = Math.max(x[i], 0) + firstParameter * Math.min(x[i], 0);
        }
        break;
      default:
        for (int i = 0; i < size; i++) {
          out[i] = (float) applyFunction(x[i]);
        }
    }
  }

  /**
   * Rounds each number down, but calls Math.floor only from the first number that is not whole. The
   * JIT does not vectorise that function for floats, and pixels are usually whole already.
   */
  private void floor(float[] x, float[] out, Kernels kernels) {
    for (int i = 0; i < size; i++) {
      out[i] = Math.abs(x[i]) + ADDEND_THAT_ROUNDS_TO_INTEGER - ADDEND_THAT_ROUNDS_TO_INTEGER;
    }
    for (int i = kernels.indexOfFirstDifference(x, out, 0, size); i < size; i++) {
      out[i] = (float) Math.floor(x[i]);
    }
  }

  private double applyFunction(double x) {
    switch (function) {
      case Sign:
        return Math.signum(x);
      case Exp:
        return Math.exp(x);
      case Log:
        return Math.log(x);
      case Sqrt:
        return Math.sqrt(x);
      case Sin:
        return Math.sin(x);
      case Cos:
        return Math.cos(x);
      case Softplus:
        return Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x)));
      case Softsign:
        return x / (1 + Math.abs(x));
      default:
        throw new AssertionError(function);
    }
  }
}
