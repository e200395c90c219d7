package org.sb2jvm.engine;

/**
 * Holds the inner loops, or kernels, in which a policy spends its time. This class runs on any JVM,
 * and subclasses have faster loops for fused multiply-add or the Vector API.
 *
 * <p>Every array is {@linkplain #paddedLength padded}, and a kernel may read and write the padding.
 * An output is never also an input. A NaN in gives a NaN out, and an infinity counts as in IEEE
 * 754.
 */
class Kernels {
  /**
   * An inner loop reads or writes at most this many floats at once, so arrays need this much
   * padding.
   */
  static final int ARRAY_PADDING_FLOATS = 64;

  /**
   * Returns the array length for {@code length} numbers plus padding, which lets an inner loop read
   * or write a whole block from any of their positions.
   */
  static int paddedLength(int length) {
    return length + ARRAY_PADDING_FLOATS - 1;
  }

  /** Returns the name of these inner loops that users see: "plain" or "vector". */
  String displayName() {
    return "plain";
  }

  /**
   * Returns the inner loops to use for the next call. They may be faster once the JVM is warm, and
   * give exactly the same results as these.
   */
  Kernels fastestWarmedUpKernels() {
    return this;
  }

  /**
   * Returns the numbers of rows that these loops compute most efficiently at once, largest first. A
   * batch is divided into groups of those sizes.
   */
  int[] preferredRowGroupSizes() {
    return new int[] {16};
  }

  /**
   * Returns whether these loops need a {@link WeightMatrix} laid out in panels, which are blocks of
   * 64 columns in one array.
   */
  boolean needsWeightsInPanels() {
    return false;
  }

  /**
   * Returns whether a matrix product of this shape is faster if its numbers lie column after column
   * in memory.
   */
  boolean prefersColumnMajor(int rows, int depth, int width, boolean sparse) {
    return false;
  }

  /**
   * Returns whether a matrix product of this shape has so few columns that a wider product, even
   * with more arithmetic, is faster.
   */
  boolean prefersMoreOutputColumns(int rows, int depth, int width, boolean sparse) {
    return false;
  }

  /**
   * Computes the rows of a matrix product whose indices are the first {@code count} entries of
   * {@code chosen}. The other rows' results stay as they are.
   */
  void multiplyChosenRows(
      MatrixProduct product,
      float[] x,
      int[] chosen,
      int count,
      float[] out,
      ScratchArrays scratch) {
    for (int i = 0; i < count; i++) {
      multiplyRowAtIndex(product, x, chosen[i], out, scratch);
    }
  }

  final void multiplyRowAtIndex(
      MatrixProduct product, float[] x, int row, float[] out, ScratchArrays scratch) {
    float[] values = scratch.valueArray(product.depth);
    float[] sums = scratch.sumArray(product.width);
    product.rows.copyRow(x, row, values);
    multiplyContiguousRow(product, values, sums, scratch);
    product.storeRowResults(sums, 0, row, out);
  }

  /**
   * Computes one row of a matrix product. The row's inputs are at the start of {@code x}, and its
   * results go to the start of {@code out}.
   */
  void multiplyContiguousRow(MatrixProduct product, float[] x, float[] out, ScratchArrays scratch) {
    int width = product.width;
    System.arraycopy(product.bias, 0, out, 0, width);
    for (int k = 0; k < product.depth; k++) {
      float value = x[k];
      if (value != 0 || !product.sparse) {
        float[] weights = product.matrix.rows[k];
        for (int column = 0; column < width; column++) {
          out[column] += value * weights[column];
        }
      }
    }
    product.applyFusedRelu(out, width);
  }

  /**
   * Returns the first index from {@code from} up to {@code to} at which the two arrays differ, or
   * {@code to} if they are equal there.
   */
  int indexOfFirstDifference(float[] a, float[] b, int from, int to) {
    int i = from;
    while (i < to && Float.floatToRawIntBits(a[i]) == Float.floatToRawIntBits(b[i])) {
      i++;
    }
    return i;
  }

  /**
   * Computes {@code scale * tanh(scale * x) + shift} for each value, by a {@linkplain
   * TanhApproximation rational approximation}. A scale and shift of 0.5 give the sigmoid.
   */
  void tanh(float[] values, float scale, float shift, float[] out, int size) {
    for (int i = 0; i < size; i++) {
      float x = TanhApproximation.clipInput(scale * values[i]);
      float s = x * x;
      float p =
          (((TanhApproximation.P4 * s + TanhApproximation.P3) * s + TanhApproximation.P2) * s
                      + TanhApproximation.P1)
                  * s
              + 1;
      float q =
          (((TanhApproximation.Q4 * s + TanhApproximation.Q3) * s + TanhApproximation.Q2) * s
                      + TanhApproximation.Q1)
                  * s
              + 1;
      out[i] = x * p / q * scale + shift;
    }
  }

  void clip(float[] x, float low, float high, float[] out, int size) {
    for (int i = 0; i < size; i++) {
      out[i] = clip(x[i], low, high);
    }
  }

  /**
   * Clips a number, and turns -0 into 0, so that all implementations of the inner loops agree on
   * the sign of a zero at a bound.
   */
  static float clip(float x, float low, float high) {
    return Math.min(Math.max(x, low), high) + 0f;
  }

  void add(float[] a, float[] b, float[] out, int size) {
    for (int i = 0; i < size; i++) {
      out[i] = a[i] + b[i];
    }
  }

  void subtract(float[] a, float[] b, float[] out, int size) {
    for (int i = 0; i < size; i++) {
      out[i] = a[i] - b[i];
    }
  }

  void multiplyElementwise(float[] a, float[] b, float[] out, int size) {
    for (int i = 0; i < size; i++) {
      out[i] = a[i] * b[i];
    }
  }

  void divide(float[] a, float[] b, float[] out, int size) {
    for (int i = 0; i < size; i++) {
      out[i] = a[i] / b[i];
    }
  }
}
