package org.sb2jvm.engine;

import java.util.Arrays;

/**
 * Multiplies many rows by a narrow matrix in plain Java, as a network's first convolution does. The
 * loops run along the rows, where they are long enough to vectorise well.
 */
final class PlainTransposedProduct extends Step {
  /** Inputs taken in each pass over the sums. */
  private static final int PASS = 16;

  private static final int MAX_BLOCK_ROWS = 512;

  private final Rows rows;
  private final int[] offsets;
  private final int blockRows;
  private final int depth;
  private final float[] bias;

  /** By pass, then column, then input. */
  private final float[][][] weights;

  private final int[] everyInput = Shapes.range(PASS);

  PlainTransposedProduct(Product product) {
    super(product.result, product.x);
    rows = product.rows;
    offsets = rows.offsets();
    int blocks = (rows.count() + MAX_BLOCK_ROWS - 1) / MAX_BLOCK_ROWS;
    blockRows = (rows.count() + blocks - 1) / blocks;
    depth = product.depth;
    bias = product.bias;
    weights = new float[(depth + PASS - 1) / PASS][product.width][PASS];
    for (int k = 0; k < depth; k++) {
      for (int column = 0; column < product.width; column++) {
        weights[k / PASS][column][k % PASS] = product.weights[k * product.width + column];
      }
    }
  }

  @Override
  void run(Frame frame) {
    float[] x = frame.buffers[inputs[0]];
    float[] out = frame.buffers[output];
    int width = weights[0].length;
    // The first arrays hold a pass's inputs, and the others a sum for each column.
    float[][] scratch = frame.rows(PASS + width, blockRows);
    for (int first = 0; first < rows.count(); first += blockRows) {
      int length = Math.min(blockRows, rows.count() - first);
      for (int column = 0; column < width; column++) {
        Arrays.fill(scratch[PASS + column], 0, length, bias[column]);
      }
      for (int pass = 0; pass < weights.length; pass++) {
        int count = Math.min(PASS, depth - pass * PASS);
        for (int i = 0; i < count; i++) {
          gather(x, pass * PASS + i, first, scratch[i], length);
        }
        for (int column = 0; column < width; column++) {
          float[] sum = scratch[PASS + column];
          WeightedSum.add(scratch, weights[pass][column], everyInput, count, sum, length);
        }
      }
      for (int column = 0; column < width; column++) {
        float[] sum = scratch[PASS + column];
        for (int row = 0; row < length; row++) {
          out[(first + row) * width + column] = sum[row];
        }
      }
    }
  }

  private void gather(float[] x, int input, int firstRow, float[] values, int length) {
    int offset = offsets[input];
    int[] starts = rows.starts;
    for (int row = 0; row < length; row++) {
      values[row] = x[starts[firstRow + row] + offset];
    }
  }
}
