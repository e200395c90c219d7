package org.sb2jvm.engine;

/**
 * Multiplies three rows of inputs by a weight matrix at once, so that they share one search for
 * zero inputs and, in a wide layer, each load of the weights.
 */
final class FmaThreeRowProduct {
  static final int ROWS_AT_ONCE = FmaThreeByThreeBlock.ARRAYS_PER_BLOCK;

  private FmaThreeRowProduct() {}

  /**
   * Computes the matrix product for three rows of inputs, whose indices are in {@code chosen} from
   * {@code first} on.
   */
  static void multiply(
      MatrixProduct product,
      float[] x,
      int[] chosen,
      int first,
      float[] out,
      ScratchArrays scratch) {
    int width = product.width;
    // The first three scratch arrays hold the three rows' inputs, and the other three hold their
    // sums.
    float[][] lines = scratch.separateArrays(2 * ROWS_AT_ONCE, Math.max(product.depth, width));
    for (int row = 0; row < ROWS_AT_ONCE; row++) {
      product.rows.copyRow(x, chosen[first + row], lines[row]);
    }
    int[] inputs = product.sparse ? scratch.indexArray(product.depth) : product.everyInput;
    int count =
        product.sparse ? listInputsNonZeroInAnyRow(lines, product.depth, inputs) : product.depth;
    if (width < FmaKernels.MIN_LENGTH_WORTH_VECTORIZING
        || !trySumRowsTogether(product, lines, inputs, count, scratch)) {
      int[] own = scratch.positionArray(count);
      for (int row = 0; row < ROWS_AT_ONCE; row++) {
        int ownCount = filterNonZeroInputs(lines[row], inputs, count, own);
        FmaRowProduct.computeRowSums(product, lines[row], own, ownCount, lines[ROWS_AT_ONCE + row]);
      }
    }
    for (int row = 0; row < ROWS_AT_ONCE; row++) {
      product.applyFusedRelu(lines[ROWS_AT_ONCE + row], width);
      product.storeRowResults(lines[ROWS_AT_ONCE + row], 0, chosen[first + row], out);
    }
  }

  /**
   * Computes a layer's sums for three rows together and returns true. Returns false instead if the
   * rows share too few non-zero inputs for that to be faster.
   */
  private static boolean trySumRowsTogether(
      MatrixProduct product, float[][] lines, int[] inputs, int count, ScratchArrays scratch) {
    float[] factors = scratch.valueArray(ROWS_AT_ONCE * count);
    int used = interleaveRowInputs(lines, inputs, count, factors);
    // Sparse rows with few non-zero inputs in common are quicker alone: adding an input to all
    // three rows together costs about 1.3 times as much as adding it to one.
    if (product.sparse && 10L * used < 13L * count) {
      return false;
    }
    int width = product.width;
    for (int row = 0; row < ROWS_AT_ONCE; row++) {
      System.arraycopy(product.bias, 0, lines[ROWS_AT_ONCE + row], 0, width);
    }
    FmaThreeByThreeBlock.addWeightedArrays(
        product.matrix.rows,
        inputs,
        factors,
        count,
        lines,
        ROWS_AT_ONCE,
        scratch.zeroArray(width),
        width);
    return true;
  }

  /**
   * Lists the indices of the inputs that are not zero in at least one of three rows, and returns
   * their count. No input is negative, so a sum over the rows is zero only if all three are.
   */
  private static int listInputsNonZeroInAnyRow(float[][] lines, int depth, int[] inputs) {
    float[] row0 = lines[0];
    float[] row1 = lines[1];
    float[] row2 = lines[2];
    float[] totals = lines[ROWS_AT_ONCE];
    for (int k = 0; k < depth; k++) {
      totals[k] = row0[k] + row1[k] + row2[k];
    }
    return RowLayout.listNonZeroIndices(totals, depth, inputs);
  }

  /**
   * Copies the three rows' values of each listed input side by side into {@code factors}, and
   * returns how many of those values are not zero.
   */
  private static int interleaveRowInputs(
      float[][] lines, int[] inputs, int count, float[] factors) {
    float[] row0 = lines[0];
    float[] row1 = lines[1];
    float[] row2 = lines[2];
    int used = 0;
    for (int i = 0; i < count; i++) {
      float a = row0[inputs[i]];
      float b = row1[inputs[i]];
      float c = row2[inputs[i]];
      factors[ROWS_AT_ONCE * i] = a;
      factors[ROWS_AT_ONCE * i + 1] = b;
      factors[ROWS_AT_ONCE * i + 2] = c;
      used += RowLayout.oneIfNonZero(a) + RowLayout.oneIfNonZero(b) + RowLayout.oneIfNonZero(c);
    }
    return used;
  }

  private static int filterNonZeroInputs(float[] row, int[] inputs, int count, int[] kept) {
    int keptCount = 0;
    for (int i = 0; i < count; i++) {
      kept[keptCount] = inputs[i];
      keptCount += RowLayout.oneIfNonZero(row[inputs[i]]);
    }
    return keptCount;
  }
}
