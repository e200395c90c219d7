package org.sb2jvm.engine;

/**
 * Holds second copies of some elementwise loops, for long arrays only.
 *
 * <p>HotSpot picks a loop's vector width once, from the mean length that it has seen. A shared loop
 * that was compiled for single calls of a small policy would take three times as long on a batch.
 * One that was compiled for a batch would slow single calls as much.
 */
final class LongArrayLoops {
  /**
   * For arrays of at least this length, the widest SIMD vectors gain more than the loop's scalar
   * start and end cost.
   */
  static final int MIN_ARRAY_LENGTH = 256;

  private LongArrayLoops() {}

  static void tanh(float[] values, float scale, float shift, float[] out, int size) {
    for (int i = 0; i < size; i++) {
      out[i] = TanhApproximation.clipInput(scale * values[i]);
    }
    for (int i = 0; i < size; i++) {
      out[i] = Math.fma(FmaKernels.rationalTanh(out[i]), scale, shift);
    }
  }

  static void clip(float[] x, float low, float high, float[] out, int size) {
    for (int i = 0; i < size; i++) {
      out[i] = Kernels.clip(x[i], low, high);
    }
  }

  static void relu(float[] sums, int size) {
    for (int i = 0; i < size; i++) {
      sums[i] = Math.max(sums[i], 0);
    }
  }
}
