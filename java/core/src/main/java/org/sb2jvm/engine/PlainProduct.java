package org.sb2jvm.engine;

import java.util.Arrays;

/** Multiplies row by row in plain Java, as a weighted sum of the rows of the weights. */
final class PlainProduct extends Step {
  /** Below this width, a vectorised loop spends all its time starting and ending. */
  private static final int LEAST_VECTOR_WIDTH = 16;

  private static final int STRIP = 4;

  private final Rows rows;
  private final boolean singleRow;
  private final int depth;
  private final int width;
  private final float[] bias;

  /** An array for each input; or, for a narrow layer, for each strip of four columns. */
  private final float[][] weights;

  /** The indices of all inputs, or null where zeros are skipped. */
  private final int[] everyInput;

  PlainProduct(Product product) {
    super(product.result, product.x);
    rows = product.rows;
    singleRow = product.isSingleRow();
    depth = product.depth;
    width = product.width;
    bias = product.bias;
    weights = width < LEAST_VECTOR_WIDTH ? strips(product) : weightRows(product);
    // Listing an input costs more than skipping half of one strip saves.
    everyInput = product.sparse && width > STRIP ? null : Shapes.range(depth);
  }

  private static float[][] weightRows(Product product) {
    float[][] packed = new float[product.depth][];
    for (int k = 0; k < packed.length; k++) {
      packed[k] = Arrays.copyOfRange(product.weights, k * product.width, (k + 1) * product.width);
    }
    return packed;
  }

  private static float[][] strips(Product product) {
    float[][] packed = new float[(product.width + STRIP - 1) / STRIP][];
    for (int strip = 0; strip < packed.length; strip++) {
      packed[strip] = product.panel(strip * STRIP, STRIP);
    }
    return packed;
  }

  @Override
  void run(Frame frame) {
    float[] x = frame.buffers[inputs[0]];
    float[] out = frame.buffers[output];
    if (singleRow) {
      multiply(x, out, frame);
      return;
    }
    float[][] scratch = frame.rows(2, Math.max(depth, width + STRIP));
    for (int row = 0; row < rows.count(); row++) {
      for (int run = 0; run < rows.runs.length; run++) {
        int start = rows.starts[row] + rows.runs[run];
        System.arraycopy(x, start, scratch[0], run * rows.runLength, rows.runLength);
      }
      multiply(scratch[0], scratch[1], frame);
      System.arraycopy(scratch[1], 0, out, row * width, width);
    }
  }

  private void multiply(float[] x, float[] out, Frame frame) {
    int[] indices = everyInput == null ? frame.indices(depth) : everyInput;
    int count = everyInput == null ? Rows.listNonZero(x, depth, indices) : depth;
    if (width < LEAST_VECTOR_WIDTH) {
      for (int strip = 0; strip < weights.length; strip++) {
        multiplyStrip(weights[strip], x, indices, count, out, strip * STRIP);
      }
    } else {
      System.arraycopy(bias, 0, out, 0, width);
      if (width == WeightedSum.USUAL) {
        WeightedSum.addUsual(weights, x, indices, count, out);
      } else {
        WeightedSum.add(weights, x, indices, count, out, width);
      }
    }
  }

  private void multiplyStrip(
      float[] strip, float[] x, int[] indices, int count, float[] out, int column) {
    float a = 0;
    float b = 0;
    float c = 0;
    float d = 0;
    for (int i = 0; i < count; i++) {
      int k = everyInput == null ? indices[i] : i;
      a += x[k] * strip[STRIP * k];
      b += x[k] * strip[STRIP * k + 1];
      c += x[k] * strip[STRIP * k + 2];
      d += x[k] * strip[STRIP * k + 3];
    }
    out[column] = a + bias[column];
    out[column + 1] = b + bias[column + 1];
    out[column + 2] = c + bias[column + 2];
    out[column + 3] = d + bias[column + 3];
  }
}
