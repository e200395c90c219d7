package org.sb2jvm.engine;

import java.util.Arrays;

/**
 * A layer's weights, in the one layout that this JVM's kernels read. Immutable.
 *
 * <p>The weight of input {@code k} in a column is {@code rows[k][k * stride(column) +
 * start(column)]}. Plain loops vectorise only if each input has an array of its own, and then the
 * stride is 0. The Vector API is fastest with a single array, which holds one panel of columns
 * after another.
 */
final class Matrix {
  /** A panel has this many columns. The last panel may have a half or a quarter of them. */
  static final int PANEL = 64;

  final float[][] rows;
  final int width;
  final boolean inPanels;

  /**
   * This is true if all weights are finite. Only then may a kernel skip zero inputs, since zero
   * times infinity is NaN.
   */
  final boolean finite;

  /** Copies the listed rows of a tensor of two dimensions from its buffer. */
  Matrix(Tensor tensor, float[] buffer, int[] inputs, boolean inPanels) {
    this.width = tensor.shape[1];
    this.inPanels = inPanels;
    this.rows = new float[inputs.length][];
    if (inPanels) {
      int last = (width - 1) & -PANEL;
      Arrays.fill(rows, new float[Kernels.padded(Shapes.size(rows.length, last + stride(last)))]);
    }
    int run = inPanels ? PANEL : width;
    boolean allFinite = true;
    for (int k = 0; k < rows.length; k++) {
      if (!inPanels) {
        // Narrow layers are read four columns at a time.
        rows[k] = new float[(width + 3) & -4];
      }
      for (int column = 0; column < width; column += run) {
        int first = k * stride(column) + start(column);
        int count = Math.min(run, width - column);
        allFinite &= copy(tensor, buffer, inputs[k] * width + column, rows[k], first, count);
      }
    }
    this.finite = allFinite;
  }

  int start(int column) {
    return inPanels ? (column & -PANEL) * rows.length + (column & (PANEL - 1)) : column;
  }

  /** Returns the columns in a column's panel, or 0 without panels. */
  int stride(int column) {
    if (!inPanels) {
      return 0;
    }
    int left = width - (column & -PANEL);
    if (left > PANEL / 2) {
      return PANEL;
    }
    return left > PANEL / 4 ? PANEL / 2 : PANEL / 4;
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
