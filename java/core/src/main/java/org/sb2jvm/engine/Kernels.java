package org.sb2jvm.engine;

/**
 * The loops in which a policy spends its time, in plain Java or with the Vector API.
 *
 * <p>Every array is {@linkplain #padded padded}, and a kernel may read and write the padding. An
 * output is never also an input. A NaN in gives a NaN out.
 */
interface Kernels {
  /** The floats in the widest vector that kernels use. */
  int PADDING = 16;

  /** The fastest kernels that this JVM runs well. */
  Kernels BEST = KernelChoice.best();

  static int padded(int length) {
    return (length + PADDING - 1) & -PADDING;
  }

  /** Returns the name that users see. */
  String name();

  /** Returns how many rows of a batch these kernels best take at once. */
  int groupRows();

  /** Packs the weights, and returns the step that multiplies by them. */
  Step step(Product product);

  /** Computes {@link Tanh}'s approximation. */
  void tanh(float[] x, float[] out, int size);

  /** Computes {@code (1 + tanh(x / 2)) / 2}. */
  void sigmoid(float[] x, float[] out, int size);

  void relu(float[] x, float[] out, int size);

  void clip(float[] x, float low, float high, float[] out, int size);

  void add(float[] a, float[] b, float[] out, int size);

  void subtract(float[] a, float[] b, float[] out, int size);

  void multiply(float[] a, float[] b, float[] out, int size);

  void divide(float[] a, float[] b, float[] out, int size);
}
