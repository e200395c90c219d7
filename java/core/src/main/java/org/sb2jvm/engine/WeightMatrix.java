package org.sb2jvm.engine;

import java.util.Arrays;

/**
 * Holds a layer's weights in the memory layout that this JVM's inner loops read. It is immutable.
 *
 * <p>The weight of input {@code k} in a column is {@code rows[k][k * panelStride(column) +
 * columnOffset(column)]}. Plain loops vectorise only if each input has an array of its own, and
 * then the stride is 0. The Vector API is fastest with a single array, which holds one block of
 * columns, called a panel, after another.
 */
final class WeightMatrix {
  /**
   * The Vector API's loops read weights in panels, which are blocks of this many columns. The last
   * panel may have a half or a quarter as many.
   */
  static final int COLUMNS_PER_PANEL = 64;

  final float[][] rows;
  final int width;
  final boolean inPanels;

  /**
   * This is true if all weights are finite. Only then may a matrix product skip zero inputs, since
   * zero times infinity is NaN.
   */
  final boolean finite;

  /**
   * Creates a weight matrix from the rows of a two-dimensional tensor whose indices are in {@code
   * inputs}. {@code buffer} holds the tensor's numbers.
   */
  WeightMatrix(Tensor tensor, float[] buffer, int[] inputs, boolean inPanels) {
    this.width = tensor.shape[1];
    this.inPanels = inPanels;
    this.rows = new float[inputs.length][];
    if (inPanels) {
      int last = (width - 1) & -COLUMNS_PER_PANEL;
      Arrays.fill(
          rows,
          new float
              [Kernels.paddedLength(Shapes.elementCount(rows.length, last + panelStride(last)))]);
    }
    int run = inPanels ? COLUMNS_PER_PANEL : width;
    boolean allFinite = true;
    for (int k = 0; k < rows.length; k++) {
      if (!inPanels) {
        // Each row of weights is padded to a multiple of four, because narrow layers are read four
        // columns at a time.
        rows[k] = new float[(width + 3) & -4];
      }
      for (int column = 0; column < width; column += run) {
        int first = k * panelStride(column) + columnOffset(column);
        int count = Math.min(run, width - column);
        allFinite &=
            copyAndCheckFinite(tensor, buffer, inputs[k] * width + column, rows[k], first, count);
      }
    }
    this.finite = allFinite;
  }

  int columnOffset(int column) {
    return inPanels
        ? (column & -COLUMNS_PER_PANEL) * rows.length + (column & (COLUMNS_PER_PANEL - 1))
        : column;
  }

  /**
   * Returns the distance between two consecutive inputs' weights in a column, which is the width of
   * that column's panel. It is 0 if each input has its own array.
   */
  int panelStride(int column) {
    if (!inPanels) {
      return 0;
    }
    int left = width - (column & -COLUMNS_PER_PANEL);
    if (left > COLUMNS_PER_PANEL / 2) {
      return COLUMNS_PER_PANEL;
    }
    return left > COLUMNS_PER_PANEL / 4 ? COLUMNS_PER_PANEL / 2 : COLUMNS_PER_PANEL / 4;
  }

  /**
   * Copies {@code count} elements of a tensor into a row of weights, and returns whether all of
   * them are finite.
   */
  private static boolean copyAndCheckFinite(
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
