package org.sb2jvm.engine;

import java.util.Arrays;

/**
 * Computes with plain loops while the Vector API warms up, on weights and groups that are laid out
 * for {@link VectorKernels}. It does not touch the Vector API, whose classes take longer to load
 * than a policy does.
 */
class WarmUpKernels extends FmaKernels {
  @Override
  int[] groupSizes() {
    return new int[] {65, 30, 10, 5, 4, 3};
  }

  @Override
  boolean readsPanels() {
    return true;
  }

  @Override
  void multiply(Product product, float[] x, int[] chosen, int count, float[] out, Scratch scratch) {
    for (int i = 0; i < count; i++) {
      multiplyOne(product, x, chosen[i], out, scratch);
    }
  }

  @Override
  boolean prefersColumns(int rows, int depth, int width, boolean sparse) {
    return false;
  }

  @Override
  boolean prefersWider(int rows, int depth, int width, boolean sparse) {
    return false;
  }

  /**
   * Tells whether each sum of a product is split into four partial sums. That is done for one
   * narrow row, where each addition to a single sum would wait for the one before.
   */
  static boolean isSplit(Product product) {
    return product.singleRow && product.width < Product.NARROW;
  }

  @Override
  void multiplyRow(Product product, float[] x, float[] out, Scratch scratch) {
    if (!isSplit(product)) {
      super.multiplyRow(product, x, out, scratch);
      return;
    }
    // The terms go by turns into four sums, and any last ones are added to their total.
    float[] weights = product.matrix.rows[0];
    float[] sums = scratch.values(4);
    int whole = product.depth & -4;
    for (int column = 0; column < product.width; column++) {
      Arrays.fill(sums, 0, 4, 0);
      for (int k = 0; k < whole; k++) {
        sums[k % 4] = Math.fma(x[k], weights[k * Product.NARROW + column], sums[k % 4]);
      }
      float total = sums[0] + sums[1] + (sums[2] + sums[3]) + product.bias[column];
      for (int k = whole; k < product.depth; k++) {
        total = Math.fma(x[k], weights[k * Product.NARROW + column], total);
      }
      out[column] = total;
    }
    product.activate(out, product.width);
  }
}
