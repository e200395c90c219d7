package org.sb2jvm.engine;

import java.util.Arrays;

/**
 * A layer's weights, in the one layout that this JVM's kernels read. Immutable.
 *
 * <p>The weight of input {@code k} in a column is {@code rows[k][k * stride + start(column)]}.
 * Plain loops vectorise only if each input has an array of its own, and then the stride is 0. The
 * Vector API is fastest with a single array, which holds one panel of columns after another.
 */
final class Matrix {
  /** The most columns in a panel. */
  static final int PANEL = 64;

  final float[][] rows;
  final int width;

  /** The columns in a panel, or 0. */
  final int stride;

  /** Skipping a weight that is not finite would hide the NaN that it gives with zero. */
  final boolean finite;

  /** Copies a tensor of two dimensions from its buffer. The stride is a power of two, or 0. */
  Matrix(Tensor tensor, float[] buffer, int stride) {
    this.width = tensor.shape[1];
    this.stride = stride;
    this.rows = new float[tensor.shape[0]][];
    if (stride > 0) {
      int panels = (width + stride - 1) / stride;
      Arrays.fill(rows, new float[Kernels.padded(Shapes.size(panels, rows.length, stride))]);
    }
    int run = stride > 0 ? stride : width;
    boolean allFinite = true;
    for (int k = 0; k < rows.length; k++) {
      if (stride == 0) {
        // Narrow layers are read four columns at a time.
        rows[k] = new float[(width + 3) & -4];
      }
      for (int column = 0; column < width; column += run) {
        int first = k * stride + start(column);
        int count = Math.min(run, width - column);
        allFinite &= copy(tensor, buffer, k * width + column, rows[k], first, count);
      }
    }
    this.finite = allFinite;
  }

  int start(int column) {
    return stride == 0 ? column : (column & -stride) * rows.length + (column & (stride - 1));
  }

  /** Copies elements of a tensor, and tells whether all are finite. */
  private static boolean copy(
      Tensor tensor, float[] buffer, int element, float[] row, int first, int count) {
    if (tensor.positions == null) {
      System.arraycopy(buffer, element, row, first, count);
    } else {
      for (int i = 0; i < count; i++) {
        row[first + i] = buffer[tensor.positions[element + i]];
      }
    }
    for (int i = first; i < first + count; i++) {
      if (row[i] - row[i] != 0) {
        return false;
      }
    }
    return true;
  }
}
