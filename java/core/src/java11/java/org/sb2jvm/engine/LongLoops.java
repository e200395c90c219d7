package org.sb2jvm.engine;

/**
 * Second copies of some elementwise loops, for long arrays only.
 *
 * <p>HotSpot picks a loop's vector width once, from the mean length that it has seen. After single
 * calls of a small policy, a shared loop would take a batch three times as long. After a batch, it
 * would do the same to single calls.
 */
final class LongLoops {
  /**
   * From this array length on, the widest vectors gain more than the loop's scalar start and end
   * cost.
   */
  static final int MIN_LENGTH = 256;

  private LongLoops() {}

  static void tanh(float[] values, float scale, float shift, float[] out, int size) {
    for (int i = 0; i < size; i++) {
      out[i] = Tanh.limit(scale * values[i]);
    }
    for (int i = 0; i < size; i++) {
      out[i] = Math.fma(FmaKernels.ratio(out[i]), scale, shift);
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
