package org.sb2jvm.engine;

import java.util.Arrays;

/**
 * Multiplies many rows by a narrow matrix, as a batch of a small policy and a network's first
 * convolution do. The loops run along the rows, where they are long enough to vectorise well.
 */
final class FmaColumns {
  /** The most columns, whose sums are few enough to stay in the second cache. */
  static final int MAX_WIDTH = 320;

  /** The inputs of one pass over the sums. */
  private static final int PASS = 48;

  private static final int MAX_ROWS = 512;
  private static final int SIDE = FmaBlock.SIDE;

  private FmaColumns() {}

  static void multiply(
      Product product, float[] x, int[] chosen, int count, float[] out, Scratch scratch) {
    // The first lines hold the inputs of a pass, and the others the sums of each column.
    int capacity = Math.max(FmaKernels.LONG, Math.min(product.rows.count(), MAX_ROWS));
    float[][] lines = scratch.table(PASS + product.width + SIDE - 1, capacity);
    int[] starts = scratch.places(2 * capacity);
    int first = 0;
    for (int blocks = (count + MAX_ROWS - 1) / MAX_ROWS; blocks > 0; blocks--) {
      int length = (count - first) / blocks;
      for (int i = 0; i < length; i++) {
        starts[i] = product.rows.starts[chosen[first + i]];
      }
      sum(product, x, starts, length, lines, scratch);
      store(product, lines, chosen, first, length, out);
      first += length;
    }
  }

  private static void sum(
      Product product, float[] x, int[] starts, int length, float[][] lines, Scratch scratch) {
    // A short block is computed as a long one, so that the JIT sees only long ones.
    int computed = Math.max(length, FmaKernels.LONG);
    int columns = (product.width + SIDE - 1) / SIDE * SIDE;
    for (int column = 0; column < columns; column++) {
      float bias = column < product.width ? product.bias[column] : 0;
      Arrays.fill(lines[PASS + column], 0, computed, bias);
    }
    int[] indices = scratch.indices(PASS);
    float[] factors = scratch.values(SIDE * PASS);
    float[] zeros = scratch.zeros(MAX_ROWS);
    int runs = listRuns(starts, length);
    for (int input = 0; input < product.depth; input += PASS) {
      int count = Math.min(PASS, product.depth - input);
      for (int i = 0; i < count; i++) {
        indices[i] = i;
      }
      if (runs * Rows.SHORT_RUN <= length) {
        for (int i = 0; i < count; i++) {
          copyRuns(x, starts, length, product.rows.offsets[input + i], lines[i]);
        }
      } else {
        for (int i = 0; i < count; i += SIDE) {
          gather(x, starts, length, product.rows.offsets, input + i, lines, i);
        }
      }
      for (int column = 0; column < columns; column += SIDE) {
        copyWeights(product, input, count, column, factors);
        FmaBlock.add(lines, indices, factors, count, lines, PASS + column, zeros, computed);
      }
    }
  }

  /**
   * Finds the runs of rows whose starts follow one another, puts their lengths after the starts,
   * and counts them.
   */
  private static int listRuns(int[] starts, int length) {
    int runs = 0;
    for (int i = 0; i < length; i++) {
      if (i == 0 || starts[i] != starts[i - 1] + 1) {
        starts[length + runs++] = 0;
      }
      starts[length + runs - 1]++;
    }
    return runs;
  }

  /** Copies one input of each row to a line. */
  private static void copyRuns(float[] x, int[] starts, int length, int offset, float[] line) {
    for (int i = 0, run = length; i < length; i += starts[run++]) {
      System.arraycopy(x, starts[i] + offset, line, i, starts[run]);
    }
  }

  /** Copies three inputs of each row to three lines. Past the last input, it repeats that one. */
  private static void gather(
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

  private static void copyWeights(
      Product product, int input, int count, int column, float[] factors) {
    int second = Math.min(column + 1, product.width - 1);
    int third = Math.min(column + 2, product.width - 1);
    for (int i = 0; i < count; i++) {
      float[] weights = product.matrix.rows[input + i];
      factors[SIDE * i] = weights[column];
      factors[SIDE * i + 1] = weights[second];
      factors[SIDE * i + 2] = weights[third];
    }
  }

  private static void store(
      Product product, float[][] lines, int[] chosen, int first, int length, float[] out) {
    boolean together = chosen[first + length - 1] - chosen[first] == length - 1;
    int rowStep = product.byColumn ? 1 : product.width;
    int columnStep = product.byColumn ? product.rows.count() : 1;
    for (int column = 0; column < product.width; column++) {
      float[] sums = lines[PASS + column];
      if (product.relu) {
        LongLoops.relu(sums, length);
      }
      if (product.byColumn && together) {
        System.arraycopy(sums, 0, out, column * columnStep + chosen[first], length);
      } else {
        for (int i = 0; i < length; i++) {
          out[column * columnStep + chosen[first + i] * rowStep] = sums[i];
        }
      }
    }
  }
}
