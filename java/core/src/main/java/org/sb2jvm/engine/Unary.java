package org.sb2jvm.engine;

/** Applies a function to each number. */
final class Unary extends Step {
  /** The constants have the names of ONNX's operators. */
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

  /** Adding this to a float that is not negative rounds it to a whole number. */
  private static final float ROUNDING = 1 << 23;

  private static final float SELU_ALPHA = 1.6732632f;
  private static final float SELU_GAMMA = 1.050701f;

  private final Function function;
  private final int size;

  /** These two parameters are Clip's bounds, or an activation's alpha and gamma. */
  private final float first;

  private final float second;

  private Unary(Function function, Tensor output, Tensor x, float[] parameters) {
    super(output, x);
    this.function = function;
    this.size = output.size;
    this.first = parameters[0];
    this.second = parameters[1];
  }

  static Tensor plan(Planner planner, Node node) {
    Function function = node.operatorIn(Function.values());
    float[] parameters = parameters(planner, node, function);
    Schedule schedule = planner.schedule;
    Tensor x = planner.input(node, 0);
    Tensor source = Copy.compact(schedule, x);
    boolean relu = function == Function.Relu;
    Tensor result = schedule.allocate(x.shape);
    // A relu joins a copy of the step before it. The original step is dropped later, unless another
    // step needs its output.
    Step fused = relu ? schedule.fuseRelu(source, result) : null;
    schedule.add(fused != null ? fused : new Unary(function, result, source, parameters));
    if (relu) {
      schedule.markSparse(result);
    }
    return result.arrangedLike(source);
  }

  private static float[] parameters(Planner planner, Node node, Function function) {
    switch (function) {
      case Clip:
        node.expect(1, 3);
        return new float[] {
          bound(planner, node, 1, -Float.MAX_VALUE), bound(planner, node, 2, Float.MAX_VALUE)
        };
      case LeakyRelu:
      case Elu:
        node.expect(1, 1, "alpha");
        return new float[] {node.real("alpha", function == Function.Elu ? 1 : 0.01f), 1};
      case Selu:
        node.expect(1, 1, "alpha", "gamma");
        return new float[] {node.real("alpha", SELU_ALPHA), node.real("gamma", SELU_GAMMA)};
      default:
        node.expect(1, 1);
        return new float[2];
    }
  }

  private static float bound(Planner planner, Node node, int index, float standard) {
    if (!node.has(index)) {
      return standard;
    }
    float bound = planner.schedule.values(planner.input(node, index).reshape())[0];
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
        kernels.clip(x, first, second, out, size);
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
        Activations.elu(x, first, second, out, size, memory);
        break;
      case LeakyRelu:
        // Math.max and Math.min need no branch, which would be mispredicted half the time.
        for (int i = 0; i < size; i++) {
          out[i] = Math.max(x[i], 0) + first * Math.min(x[i], 0);
        }
        break;
      default:
        for (int i = 0; i < size; i++) {
          out[i] = (float) apply(x[i]);
        }
    }
  }

  /**
   * Applies Math.floor only from the first number that is not whole. The JIT does not vectorise
   * that function for floats, and pixels are usually whole already.
   */
  private void floor(float[] x, float[] out, Kernels kernels) {
    for (int i = 0; i < size; i++) {
      out[i] = Math.abs(x[i]) + ROUNDING - ROUNDING;
    }
    for (int i = kernels.mismatch(x, out, 0, size); i < size; i++) {
      out[i] = (float) Math.floor(x[i]);
    }
  }

  private double apply(double x) {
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
