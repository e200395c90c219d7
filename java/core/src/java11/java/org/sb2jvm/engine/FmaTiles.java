package org.sb2jvm.engine;

/** Multiplies three rows of a wide layer at once, so that they share each load of the weights. */
final class FmaTiles {
  static final int ROWS = FmaBlock.SIDE;

  private FmaTiles() {}

  /** Computes the chosen rows from index {@code first}. */
  static void multiply(
      Product product, float[] x, int[] chosen, int first, float[] out, Scratch scratch) {
    int depth = product.depth;
    int width = product.width;
    // The first lines hold the inputs, and the others the sums.
    float[][] lines = scratch.lines(2 * ROWS, Math.max(depth, width));
    for (int row = 0; row < ROWS; row++) {
      product.rows.copy(x, chosen[first + row], lines[row]);
    }
    int[] inputs = scratch.indices(depth);
    float[] factors = scratch.values(ROWS * depth);
    int count = interleave(product, lines, inputs, factors);
    if (product.sparse && !sharesEnough(factors, count)) {
      for (int row = 0; row < ROWS; row++) {
        FmaRow.multiply(product, lines[row], lines[ROWS + row], scratch);
      }
    } else {
      for (int row = 0; row < ROWS; row++) {
        System.arraycopy(product.bias, 0, lines[ROWS + row], 0, width);
      }
      FmaBlock.add(
          product.matrix.rows, inputs, factors, count, lines, ROWS, scratch.zeros(width), width);
      for (int row = 0; row < ROWS; row++) {
        product.activate(lines[ROWS + row], width);
      }
    }
    for (int row = 0; row < ROWS; row++) {
      product.store(lines[ROWS + row], 0, chosen[first + row], out);
    }
  }

  /** Lists the inputs that any of the rows needs, with each row's value, and counts them. */
  private static int interleave(Product product, float[][] lines, int[] inputs, float[] factors) {
    float[] row0 = lines[0];
    float[] row1 = lines[1];
    float[] row2 = lines[2];
    int always = product.sparse ? 0 : 1;
    int count = 0;
    for (int k = 0; k < product.depth; k++) {
      float a = row0[k];
      float b = row1[k];
      float c = row2[k];
      inputs[count] = k;
      factors[ROWS * count] = a;
      factors[ROWS * count + 1] = b;
      factors[ROWS * count + 2] = c;
      count += always | Rows.isNonZero(a + b + c);
    }
    return count;
  }

  /** A block costs about as much as 1.6 single rows, so its inputs must serve more than that. */
  private static boolean sharesEnough(float[] factors, int count) {
    int used = 0;
    for (int i = 0; i < ROWS * count; i++) {
      used += Rows.isNonZero(factors[i]);
    }
    return 10L * used >= 16L * count;
  }
}
