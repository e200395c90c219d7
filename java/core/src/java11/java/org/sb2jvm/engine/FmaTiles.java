package org.sb2jvm.engine;

/**
 * Multiplies three rows at once, so that they share one search for zeros and, in a wide layer, each
 * load of the weights.
 */
final class FmaTiles {
  static final int ROWS = FmaBlock.SIDE;

  private FmaTiles() {}

  /** Computes three rows, whose indices are in {@code chosen} from {@code first} on. */
  static void multiply(
      Product product, float[] x, int[] chosen, int first, float[] out, Scratch scratch) {
    int width = product.width;
    // The first three arrays hold the rows' inputs, and the other three their sums.
    float[][] lines = scratch.lines(2 * ROWS, Math.max(product.depth, width));
    for (int row = 0; row < ROWS; row++) {
      product.rows.copy(x, chosen[first + row], lines[row]);
    }
    int[] inputs = product.sparse ? scratch.indices(product.depth) : product.everyInput;
    int count = product.sparse ? listNeeded(lines, product.depth, inputs) : product.depth;
    if (width < FmaKernels.LONG_LOOP || !sumTogether(product, lines, inputs, count, scratch)) {
      int[] own = scratch.places(count);
      for (int row = 0; row < ROWS; row++) {
        int ownCount = keepNonZero(lines[row], inputs, count, own);
        FmaRow.sum(product, lines[row], own, ownCount, lines[ROWS + row]);
      }
    }
    for (int row = 0; row < ROWS; row++) {
      product.activate(lines[ROWS + row], width);
      product.store(lines[ROWS + row], 0, chosen[first + row], out);
    }
  }

  /** Computes the sums of all three rows, or returns false if they share too few inputs. */
  private static boolean sumTogether(
      Product product, float[][] lines, int[] inputs, int count, Scratch scratch) {
    float[] factors = scratch.values(ROWS * count);
    int used = interleave(lines, inputs, count, factors);
    // Adding an input to all three rows together costs about 1.3 times as much as adding it to one.
    if (product.sparse && 10L * used < 13L * count) {
      return false;
    }
    int width = product.width;
    for (int row = 0; row < ROWS; row++) {
      System.arraycopy(product.bias, 0, lines[ROWS + row], 0, width);
    }
    FmaBlock.add(
        product.matrix.rows, inputs, factors, count, lines, ROWS, scratch.zeros(width), width);
    return true;
  }

  /**
   * Lists the inputs that are not zero in at least one row. No input is negative, so their sum is
   * zero only if all three are.
   */
  private static int listNeeded(float[][] lines, int depth, int[] inputs) {
    float[] row0 = lines[0];
    float[] row1 = lines[1];
    float[] row2 = lines[2];
    float[] totals = lines[ROWS];
    for (int k = 0; k < depth; k++) {
      totals[k] = row0[k] + row1[k] + row2[k];
    }
    return RowLayout.listNonZero(totals, depth, inputs);
  }

  /**
   * Puts the rows' values of each listed input side by side, and counts those that are not zero.
   */
  private static int interleave(float[][] lines, int[] inputs, int count, float[] factors) {
    float[] row0 = lines[0];
    float[] row1 = lines[1];
    float[] row2 = lines[2];
    int used = 0;
    for (int i = 0; i < count; i++) {
      float a = row0[inputs[i]];
      float b = row1[inputs[i]];
      float c = row2[inputs[i]];
      factors[ROWS * i] = a;
      factors[ROWS * i + 1] = b;
      factors[ROWS * i + 2] = c;
      used += RowLayout.isNonZero(a) + RowLayout.isNonZero(b) + RowLayout.isNonZero(c);
    }
    return used;
  }

  private static int keepNonZero(float[] row, int[] inputs, int count, int[] kept) {
    int keptCount = 0;
    for (int i = 0; i < count; i++) {
      kept[keptCount] = inputs[i];
      keptCount += RowLayout.isNonZero(row[inputs[i]]);
    }
    return keptCount;
  }
}
