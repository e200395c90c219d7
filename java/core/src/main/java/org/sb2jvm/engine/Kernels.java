package org.sb2jvm.engine;

/**
 * The loops in which a policy spends its time. These run on any JVM, and subclasses replace them
 * with faster loops where the JVM has fused multiply-add or the Vector API.
 *
 * <p>Every array is {@linkplain #padded padded}, and a kernel may read and write the padding. An
 * output is never also an input. A NaN in gives a NaN out, and an infinity counts as in IEEE 754.
 */
class Kernels {
  /** A kernel reads or writes at most this many floats at once. */
  static final int PADDING = 64;

  /**
   * Returns the array length that lets a kernel read or write a whole block from any of {@code
   * length} positions.
   */
  static int padded(int length) {
    return length + PADDING - 1;
  }

  /** Returns the name that users see. */
  String name() {
    return "plain";
  }

  /** Returns the kernels for the next call, which give the same bits as these. */
  Kernels current() {
    return this;
  }

  /** Returns the group sizes, in rows, into which a batch is best divided, largest first. */
  int[] groupSizes() {
    return new int[] {16};
  }

  /** Tells whether these kernels read a {@link Matrix} in panels. */
  boolean readsPanels() {
    return false;
  }

  /** Tells whether a product of this shape is faster if its numbers lie column after column. */
  boolean prefersColumns(int rows, int depth, int width, boolean sparse) {
    return false;
  }

  /** Tells whether a product of this shape is so slow that a wider one with more work is faster. */
  boolean prefersWider(int rows, int depth, int width, boolean sparse) {
    return false;
  }

  /**
   * Computes the rows of a product whose indices are the first {@code count} entries of {@code
   * chosen}. The other rows' results stay as they are.
   */
  void multiply(Product product, float[] x, int[] chosen, int count, float[] out, Scratch scratch) {
    for (int i = 0; i < count; i++) {
      multiplyOne(product, x, chosen[i], out, scratch);
    }
  }

  final void multiplyOne(Product product, float[] x, int row, float[] out, Scratch scratch) {
    float[] values = scratch.values(product.depth);
    float[] sums = scratch.sums(product.width);
    product.rows.copy(x, row, values);
    multiplyRow(product, values, sums, scratch);
    product.store(sums, 0, row, out);
  }

  /** Computes a row whose inputs and results are the first numbers of their arrays. */
  void multiplyRow(Product product, float[] x, float[] out, Scratch scratch) {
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
    product.activate(out, width);
  }

  /** Returns the first index from {@code from} at which the arrays differ, or else {@code to}. */
  int mismatch(float[] a, float[] b, int from, int to) {
    int i = from;
    while (i < to && Float.floatToRawIntBits(a[i]) == Float.floatToRawIntBits(b[i])) {
      i++;
    }
    return i;
  }

  /** Computes {@code scale * tanh(scale * x) + shift}, by {@link Tanh}'s approximation. */
  void tanh(float[] values, float scale, float shift, float[] out, int size) {
    for (int i = 0; i < size; i++) {
      float x = Tanh.limit(scale * values[i]);
      float s = x * x;
      float p = (((Tanh.P4 * s + Tanh.P3) * s + Tanh.P2) * s + Tanh.P1) * s + 1;
      float q = (((Tanh.Q4 * s + Tanh.Q3) * s + Tanh.Q2) * s + Tanh.Q1) * s + 1;
      out[i] = x * p / q * scale + shift;
    }
  }

  void clip(float[] x, float low, float high, float[] out, int size) {
    for (int i = 0; i < size; i++) {
      out[i] = clip(x[i], low, high);
    }
  }

  /**
   * Clips a number, and turns -0 into 0, so that all kernels agree on the sign of a zero at a
   * bound.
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

  void times(float[] a, float[] b, float[] out, int size) {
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
