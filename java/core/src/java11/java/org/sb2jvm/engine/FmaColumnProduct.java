package org.sb2jvm.engine;

import java.util.Arrays;

/**
 * Multiplies many rows by a narrow weight matrix, as a batch of a small policy and a network's
 * first convolution need. The inner loops run across the rows, which makes them long enough to
 * vectorise well.
 */
final class FmaColumnProduct {
  /**
   * This class handles weight matrices of at most this many columns, so that their sums stay in the
   * L2 cache.
   */
  static final int MAX_WEIGHT_COLUMNS = 320;

  /** Each pass over the partial sums of a matrix product adds the terms of this many inputs. */
  private static final int INPUTS_PER_PASS = 48;

  private static final int MAX_ROWS_PER_BLOCK = 512;
  private static final int ARRAYS_PER_BLOCK = FmaThreeByThreeBlock.ARRAYS_PER_BLOCK;

  private FmaColumnProduct() {}

  static void multiply(
      MatrixProduct product,
      float[] x,
      int[] chosen,
      int count,
      float[] out,
      ScratchArrays scratch) {
    int most =
        Math.max(
            FmaKernels.MIN_LENGTH_WORTH_VECTORIZING,
            Math.min(product.rows.rowCount(), MAX_ROWS_PER_BLOCK));
    int capacity = most + most / 4;
    // The first INPUTS_PER_PASS scratch arrays hold the inputs of one pass, and each later array
    // holds the sums of one output column.
    float[][] lines =
        scratch.cacheAlignedArrays(
            INPUTS_PER_PASS + product.width + ARRAYS_PER_BLOCK - 1, capacity);
    int[] starts = scratch.positionArray(most);
    int first = 0;
    for (int blocks = (count + MAX_ROWS_PER_BLOCK - 1) / MAX_ROWS_PER_BLOCK; blocks > 0; blocks--) {
      int length = (count - first) / blocks;
      for (int i = 0; i < length; i++) {
        starts[i] = product.rows.starts[chosen[first + i]];
      }
      // Input rows that start close together are computed along with the gaps between them, such as
      // the padding between an image's lines. Each input of all those rows is then contiguous in
      // memory.
      int span = starts[length - 1] - starts[0] + 1;
      boolean inOneRun = span <= length + length / 4;
      computeColumnSums(product, x, starts, inOneRun ? span : length, inOneRun, lines, scratch);
      for (int column = 0; column < product.width; column++) {
        float[] sums = lines[INPUTS_PER_PASS + column];
        if (inOneRun && span > length) {
          dropSumsOfGapsBetweenRows(sums, starts, length);
        }
        storeColumn(product, sums, column, chosen, first, length, out);
      }
      first += length;
    }
  }

  /**
   * Computes the sums of every output column for {@code length} input rows. If {@code inOneRun},
   * each row starts one number after the row before it.
   */
  private static void computeColumnSums(
      MatrixProduct product,
      float[] x,
      int[] starts,
      int length,
      boolean inOneRun,
      float[][] lines,
      ScratchArrays scratch) {
    // A block of few rows is padded to MIN_LENGTH_WORTH_VECTORIZING, so that the JIT compiles the
    // loop for
    // long arrays.
    int computed = Math.max(length, FmaKernels.MIN_LENGTH_WORTH_VECTORIZING);
    int columns = (product.width + ARRAYS_PER_BLOCK - 1) / ARRAYS_PER_BLOCK * ARRAYS_PER_BLOCK;
    for (int column = 0; column < columns; column++) {
      float bias = column < product.width ? product.bias[column] : 0;
      Arrays.fill(lines[INPUTS_PER_PASS + column], 0, computed, bias);
    }
    int[] offsets = product.rows.offsets;
    float[] factors = scratch.valueArray(ARRAYS_PER_BLOCK * INPUTS_PER_PASS);
    float[] zeros = scratch.zeroArray(computed);
    for (int input = 0; input < product.depth; input += INPUTS_PER_PASS) {
      int count = Math.min(INPUTS_PER_PASS, product.depth - input);
      if (inOneRun) {
        for (int i = 0; i < count; i++) {
          System.arraycopy(x, starts[0] + offsets[input + i], lines[i], 0, length);
        }
      } else {
        for (int i = 0; i < count; i += ARRAYS_PER_BLOCK) {
          gatherThreeInputs(x, starts, length, offsets, input + i, lines, i);
        }
      }
      for (int column = 0; column < columns; column += ARRAYS_PER_BLOCK) {
        copyThreeWeightColumns(product, input, count, column, factors);
        FmaThreeByThreeBlock.addWeightedArrays(
            lines,
            product.everyInput,
            factors,
            count,
            lines,
            INPUTS_PER_PASS + column,
            zeros,
            computed);
      }
    }
  }

  private static void dropSumsOfGapsBetweenRows(float[] sums, int[] starts, int length) {
    for (int i = 1; i < length; i++) {
      sums[i] = sums[starts[i] - starts[0]];
    }
  }

  /**
   * Copies three consecutive inputs of every row of a matrix product into three arrays, one for
   * each input. If fewer than three inputs remain, the last one is repeated.
   */
  private static void gatherThreeInputs(
      float[] x, int[] starts, int length, int[] offsets, int input, float[][] lines, int line) {
    int last = offsets.length - 1;
    int offset0 = offsets[input];
    int offset1 = offsets[Math.min(input + 1, last)];
    int offset2 = offsets[Math.min(input + 2, last)];
    float[] line0 = lines[line];
    float[] line1 = lines[line + 1];
    float[] line2 = lines[line + 2];
    for (int i = 0; i < length; i++) {
      int start = starts[i];
      line0[i] = x[start + offset0];
      line1[i] = x[start + offset1];
      line2[i] = x[start + offset2];
    }
  }

  private static void copyThreeWeightColumns(
      MatrixProduct product, int input, int count, int column, float[] factors) {
    int second = Math.min(column + 1, product.width - 1);
    int third = Math.min(column + 2, product.width - 1);
    for (int i = 0; i < count; i++) {
      float[] weights = product.matrix.rows[input + i];
      factors[ARRAYS_PER_BLOCK * i] = weights[column];
      factors[ARRAYS_PER_BLOCK * i + 1] = weights[second];
      factors[ARRAYS_PER_BLOCK * i + 2] = weights[third];
    }
  }

  private static void storeColumn(
      MatrixProduct product,
      float[] sums,
      int column,
      int[] chosen,
      int first,
      int length,
      float[] out) {
    if (product.relu) {
      LongArrayLoops.relu(sums, Math.max(length, FmaKernels.MIN_LENGTH_WORTH_VECTORIZING));
    }
    boolean together = chosen[first + length - 1] - chosen[first] == length - 1;
    int start = product.byColumn ? column * product.rows.rowCount() : column;
    if (product.byColumn && together) {
      System.arraycopy(sums, 0, out, start + chosen[first], length);
    } else {
      int rowStep = product.byColumn ? 1 : product.width;
      for (int i = 0; i < length; i++) {
        out[start + chosen[first + i] * rowStep] = sums[i];
      }
    }
  }
}
