package org.sb2jvm.engine;

import java.util.Arrays;

/**
 * Computes with plain loops while the Vector API warms up, but with the weight layout and batch
 * group sizes of {@link VectorKernels}. It does not touch the Vector API, whose classes take longer
 * to load than a policy does.
 */
class WarmUpKernels extends FmaKernels {
  @Override
  int[] preferredRowGroupSizes() {
    return new int[] {65, 30, 10, 5, 4, 3};
  }

  @Override
  boolean needsWeightsInPanels() {
    return true;
  }

  @Override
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

  @Override
  boolean prefersColumnMajor(int rows, int depth, int width, boolean sparse) {
    return false;
  }

  @Override
  boolean prefersMoreOutputColumns(int rows, int depth, int width, boolean sparse) {
    return false;
  }

  /**
   * Returns whether each output of a matrix product is computed as four partial sums. That is done
   * for a single row of a narrow layer, where each addition to a single sum would wait for the one
   * before.
   */
  static boolean usesFourPartialSums(MatrixProduct product) {
    return product.singleRow && product.width < MatrixProduct.NARROW_LAYER_WIDTH_LIMIT;
  }

  @Override
  void multiplyContiguousRow(MatrixProduct product, float[] x, float[] out, ScratchArrays scratch) {
    if (!usesFourPartialSums(product)) {
      super.multiplyContiguousRow(product, x, out, scratch);
      return;
    }
    // The terms go by turns into four partial sums, and any leftover terms are added to their
    // total, in the same order as in the Vector API's loop.
    float[] weights = product.matrix.rows[0];
    float[] sums = scratch.valueArray(4);
    int whole = product.depth & -4;
    for (int column = 0; column < product.width; column++) {
      Arrays.fill(sums, 0, 4, 0);
      for (int k = 0; k < whole; k++) {
        sums[k % 4] =
            Math.fma(
                x[k], weights[k * MatrixProduct.NARROW_LAYER_WIDTH_LIMIT + column], sums[k % 4]);
      }
      float total = sums[0] + sums[1] + (sums[2] + sums[3]) + product.bias[column];
      for (int k = whole; k < product.depth; k++) {
        total = Math.fma(x[k], weights[k * MatrixProduct.NARROW_LAYER_WIDTH_LIMIT + column], total);
      }
      out[column] = total;
    }
    product.applyFusedRelu(out, product.width);
  }
}
