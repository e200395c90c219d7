package org.sb2jvm.engine;

import java.util.Arrays;

/**
 * Implements the engine's inner loops for Java 11 and later, on a processor with fused
 * multiply-add. The loops are small and simple enough for the JIT to vectorise.
 */
class FmaKernels extends Kernels {
  /**
   * For arrays of at least this length, a vectorised loop gains more than its scalar start and end
   * cost.
   */
  static final int MIN_LENGTH_WORTH_VECTORIZING = 96;

  /**
   * Returns the inner loops that use fused multiply-add, or null if the processor lacks that
   * instruction. {@link KernelChoice} calls this by reflection.
   */
  static Kernels createIfSupported() {
    // A NaN with a payload shows whether the processor has fused multiply-add. Without the
    // instruction,
    // Math.fma computes with BigDecimal and returns the standard NaN, whereas a processor keeps the
    // bits of the NaN that it was given.
    long marked = 0x7ff8000000000123L;
    double result = Math.fma(Double.longBitsToDouble(marked), 2, 1);
    return Double.doubleToRawLongBits(result) == marked ? new FmaKernels() : null;
  }

  @Override
  int[] preferredRowGroupSizes() {
    return new int[] {504, 256, 120, 30, 6, 3};
  }

  @Override
  boolean prefersColumnMajor(int rows, int depth, int width, boolean sparse) {
    return shouldLoopAcrossRows(rows, depth, width, sparse);
  }

  @Override
  boolean prefersMoreOutputColumns(int rows, int depth, int width, boolean sparse) {
    return width < MIN_LENGTH_WORTH_VECTORIZING
        && !shouldLoopAcrossRows(rows, depth, width, sparse);
  }

  /**
   * Returns whether a matrix product's inner loop should run across the input rows, and not along
   * the output columns. The loop should follow the longer side, but across the rows it cannot skip
   * zero inputs.
   */
  private static boolean shouldLoopAcrossRows(int rows, int depth, int width, boolean sparse) {
    if (2 * rows < Math.max(MIN_LENGTH_WORTH_VECTORIZING, 3 * width)) {
      return false;
    }
    if (width >= MIN_LENGTH_WORTH_VECTORIZING) {
      // A layer with few inputs does not loop across the batch's rows, because transposing its
      // results back would cost more than the longer loop gains.
      return !sparse
          && depth >= FmaRowProduct.DEFAULT_HIDDEN_LAYER_WIDTH
          && width <= FmaColumnProduct.MAX_WEIGHT_COLUMNS;
    }
    return !sparse
        || width >= MatrixProduct.NARROW_LAYER_WIDTH_LIMIT
            && width < FmaRowProduct.DEFAULT_HIDDEN_LAYER_WIDTH;
  }

  @Override
  void multiplyChosenRows(
      MatrixProduct product,
      float[] x,
      int[] chosen,
      int count,
      float[] out,
      ScratchArrays scratch) {
    if (shouldLoopAcrossRows(count, product.depth, product.width, product.sparse)) {
      FmaColumnProduct.multiply(product, x, chosen, count, out, scratch);
      return;
    }
    boolean sharesWork = product.width >= MIN_LENGTH_WORTH_VECTORIZING || product.sparse;
    int done = 0;
    for (;
        sharesWork && done + FmaThreeRowProduct.ROWS_AT_ONCE <= count;
        done += FmaThreeRowProduct.ROWS_AT_ONCE) {
      FmaThreeRowProduct.multiply(product, x, chosen, done, out, scratch);
    }
    for (; done < count; done++) {
      multiplyRowAtIndex(product, x, chosen[done], out, scratch);
    }
  }

  @Override
  void multiplyContiguousRow(MatrixProduct product, float[] x, float[] out, ScratchArrays scratch) {
    FmaRowProduct.multiply(product, x, out, scratch);
  }

  @Override
  int indexOfFirstDifference(float[] a, float[] b, int from, int to) {
    int distance = Arrays.mismatch(a, from, to, b, from, to);
    return distance < 0 ? to : from + distance;
  }

  @Override
  void tanh(float[] values, float scale, float shift, float[] out, int size) {
    if (size >= LongArrayLoops.MIN_ARRAY_LENGTH) {
      LongArrayLoops.tanh(values, scale, shift, out, size);
      return;
    }
    // The tanh is computed in two loops, because one loop would be too large for the JIT to
    // vectorise.
    for (int i = 0; i < size; i++) {
      out[i] = TanhApproximation.clipInput(scale * values[i]);
    }
    for (int i = 0; i < size; i++) {
      out[i] = Math.fma(rationalTanh(out[i]), scale, shift);
    }
  }

  /**
   * Returns a rational approximation of tanh, for a number whose magnitude is at most {@link
   * TanhApproximation#MAX_INPUT_MAGNITUDE}.
   */
  static float rationalTanh(float x) {
    float s = x * x;
    float p =
        Math.fma(
            Math.fma(
                Math.fma(s, TanhApproximation.P4, TanhApproximation.P3), s, TanhApproximation.P2),
            s,
            TanhApproximation.P1);
    float q =
        Math.fma(
            Math.fma(
                Math.fma(s, TanhApproximation.Q4, TanhApproximation.Q3), s, TanhApproximation.Q2),
            s,
            TanhApproximation.Q1);
    return x * Math.fma(p, s, 1) / Math.fma(q, s, 1);
  }

  @Override
  void clip(float[] x, float low, float high, float[] out, int size) {
    if (size >= LongArrayLoops.MIN_ARRAY_LENGTH) {
      LongArrayLoops.clip(x, low, high, out, size);
    } else {
      super.clip(x, low, high, out, size);
    }
  }
}
