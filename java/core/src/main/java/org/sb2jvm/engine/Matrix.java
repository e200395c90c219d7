package org.sb2jvm.engine;

/** A layer's weights and bias, packed for one set of kernels: computes {@code x W + b}. */
interface Matrix {
  /** How far past its last row {@link #multiplyRows} may write. */
  int SPARE = 2 * Kernels.PADDING;

  /** Multiplies the one row at the start of {@code x}. */
  void multiply(float[] x, float[] out, Frame scratch);

  /** Multiplies one row in each of the first {@code count} frames, from one slot to another. */
  void multiplyEach(Frame[] frames, int count, int input, int output);

  /**
   * Multiplies rows that may overlap, as a convolution's patches do, and writes the results one
   * after another. Number {@code k} of row {@code r} is {@code x[starts[r] + offsets[k]]}.
   */
  void multiplyRows(float[] x, int[] starts, int[] offsets, float[] out, Frame scratch);
}
