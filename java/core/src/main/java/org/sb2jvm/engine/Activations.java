package org.sb2jvm.engine;

/**
 * Computes the activations erf and ELU from the engine's fast tanh. The JIT vectorises each of
 * these loops, which makes them many times faster than a call of Math.exp for each number.
 */
final class Activations {
  /** For inputs of at least this value, erf is exactly 1 in float32. */
  private static final float ERF_SATURATION_INPUT = 4;

  // These coefficients are a minimax fit of erf(x) = tanh(x E(x^2)) on [0, 4], with an error below
  // 1e-7.
  private static final float E0 = 1.1283797f;
  private static final float E1 = 0.10276548f;
  private static final float E2 = -0.0001843833f;
  private static final float E3 = -0.00062571996f;
  private static final float E4 = 8.971273e-5f;
  private static final float E5 = -5.9857166e-6f;
  private static final float E6 = 1.5896178e-7f;

  private Activations() {}

  static void erf(float[] x, float[] out, int size, PlanMemory memory) {
    float[] argument = memory.scratch.valueArray(size);
    memory.kernels.clip(x, -ERF_SATURATION_INPUT, ERF_SATURATION_INPUT, argument, size);
    for (int i = 0; i < size; i++) {
      float s = argument[i] * argument[i];
      argument[i] *= (((((E6 * s + E5) * s + E4) * s + E3) * s + E2) * s + E1) * s + E0;
    }
    memory.kernels.tanh(argument, 1, 0, out, size);
  }

  /**
   * Computes ELU or SELU: {@code gamma * x} above zero, and {@code gamma * alpha * (exp(x) - 1)}
   * below.
   */
  static void elu(float[] x, float alpha, float gamma, float[] out, int size, PlanMemory memory) {
    float[] negative = memory.scratch.valueArray(size);
    memory.kernels.clip(x, Float.NEGATIVE_INFINITY, 0, negative, size);
    // The exponential is computed from tanh: with h = tanh(x / 2) / 2, exp(x) - 1 is 2 h / (1/2 -
    // h).
    memory.kernels.tanh(negative, 0.5f, 0, out, size);
    float twoAlphas = 2 * alpha;
    for (int i = 0; i < size; i++) {
      out[i] = gamma * (Math.max(x[i], 0) + twoAlphas * out[i] / (0.5f - out[i]));
    }
  }
}
