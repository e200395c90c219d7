package org.sb2jvm.engine;

import java.util.Arrays;

/**
 * Kernels for Java 11 and later on a processor with fused multiply-add. Their loops are small and
 * simple enough for the JIT to vectorise.
 */
class FmaKernels extends Kernels {
  /** From this array length on, a vectorised loop gains more than its scalar start and end cost. */
  static final int LONG_LOOP = 96;

  /**
   * Returns these kernels, or null if the processor has no fused multiply-add. {@link KernelChoice}
   * calls this by reflection.
   */
  static Kernels kernels() {
    // Without the instruction, Math.fma computes with BigDecimal and answers any NaN with the
    // standard one, whereas processors hand on the bits of the NaN that they were given.
    long marked = 0x7ff8000000000123L;
    double result = Math.fma(Double.longBitsToDouble(marked), 2, 1);
    return Double.doubleToRawLongBits(result) == marked ? new FmaKernels() : null;
  }

  @Override
  int[] groupSizes() {
    return new int[] {504, 256, 120, 30, 6, 3};
  }

  @Override
  boolean prefersColumns(int rows, int depth, int width, boolean sparse) {
    return alongRows(rows, depth, width, sparse);
  }

  @Override
  boolean prefersWider(int rows, int depth, int width, boolean sparse) {
    return width < LONG_LOOP && !alongRows(rows, depth, width, sparse);
  }

  /**
   * Tells whether the inner loop should run across the rows. It should follow the product's longer
   * side, but across the rows it cannot skip zero inputs.
   */
  private static boolean alongRows(int rows, int depth, int width, boolean sparse) {
    if (2 * rows < Math.max(LONG_LOOP, 3 * width)) {
      return false;
    }
    if (width >= LONG_LOOP) {
      // With few inputs, transposing the results back into rows would cost more than the longer
      // loop gains.
      return !sparse && depth >= FmaRow.USUAL_WIDTH && width <= FmaColumns.MAX_WIDTH;
    }
    return !sparse || width >= Product.NARROW && width < FmaRow.USUAL_WIDTH;
  }

  @Override
  void multiply(Product product, float[] x, int[] chosen, int count, float[] out, Scratch scratch) {
    if (alongRows(count, product.depth, product.width, product.sparse)) {
      FmaColumns.multiply(product, x, chosen, count, out, scratch);
      return;
    }
    boolean sharesWork = product.width >= LONG_LOOP || product.sparse;
    int done = 0;
    for (; sharesWork && done + FmaTiles.ROWS <= count; done += FmaTiles.ROWS) {
      FmaTiles.multiply(product, x, chosen, done, out, scratch);
    }
    for (; done < count; done++) {
      multiplyOne(product, x, chosen[done], out, scratch);
    }
  }

  @Override
  void multiplyRow(Product product, float[] x, float[] out, Scratch scratch) {
    FmaRow.multiply(product, x, out, scratch);
  }

  @Override
  int mismatch(float[] a, float[] b, int from, int to) {
    int distance = Arrays.mismatch(a, from, to, b, from, to);
    return distance < 0 ? to : from + distance;
  }

  @Override
  void tanh(float[] values, float scale, float shift, float[] out, int size) {
    if (size >= LongLoops.MIN_LENGTH) {
      LongLoops.tanh(values, scale, shift, out, size);
      return;
    }
    // The work is split into two loops, because one would be too large to vectorise.
    for (int i = 0; i < size; i++) {
      out[i] = Tanh.limit(scale * values[i]);
    }
    for (int i = 0; i < size; i++) {
      out[i] = Math.fma(ratio(out[i]), scale, shift);
    }
  }

  /** Returns the tanh of a number within {@link Tanh#LIMIT}. */
  static float ratio(float x) {
    float s = x * x;
    float p = Math.fma(Math.fma(Math.fma(s, Tanh.P4, Tanh.P3), s, Tanh.P2), s, Tanh.P1);
    float q = Math.fma(Math.fma(Math.fma(s, Tanh.Q4, Tanh.Q3), s, Tanh.Q2), s, Tanh.Q1);
    return x * Math.fma(p, s, 1) / Math.fma(q, s, 1);
  }

  @Override
  void clip(float[] x, float low, float high, float[] out, int size) {
    if (size >= LongLoops.MIN_LENGTH) {
      LongLoops.clip(x, low, high, out, size);
    } else {
      super.clip(x, low, high, out, size);
    }
  }
}
