package org.sb2jvm.engine;

import static java.lang.Math.fma;

/**
 * Multiplies one row of inputs by a weight matrix, as a weighted sum of the matrix's rows.
 *
 * <p>HotSpot does not vectorise a dot product. It does vectorise adding arrays into another at the
 * same index, if the loop's body is small: four arrays at a time, on JDK 17.
 */
final class FmaRowProduct {
  /**
   * Layers of this width have a loop of their own. It is the default width of Stable-Baselines'
   * layers, and that of two of the Nature CNN's layers.
   */
  static final int DEFAULT_HIDDEN_LAYER_WIDTH = 64;

  private static final int COLUMNS_PER_STRIP = 4;

  private FmaRowProduct() {}

  static void multiply(MatrixProduct product, float[] x, float[] out, ScratchArrays scratch) {
    int[] inputs = product.sparse ? scratch.indexArray(product.depth) : product.everyInput;
    int count =
        product.sparse ? RowLayout.listNonZeroIndices(x, product.depth, inputs) : product.depth;
    computeRowSums(product, x, inputs, count, out);
    product.applyFusedRelu(out, product.width);
  }

  /**
   * Computes a layer's outputs for one row, before any relu, from the inputs whose indices are the
   * first {@code count} entries of {@code inputs}.
   */
  static void computeRowSums(
      MatrixProduct product, float[] x, int[] inputs, int count, float[] out) {
    // These loops see weights in the Vector API's panel layout only while that API warms up. The
    // JIT does not vectorise a plain loop over that layout, so such weights take the scalar path.
    if (product.width >= MatrixProduct.NARROW_LAYER_WIDTH_LIMIT && !product.matrix.inPanels) {
      System.arraycopy(product.bias, 0, out, 0, product.width);
      addWeightedRows(product.matrix.rows, x, inputs, count, out, product.width);
    } else {
      for (int column = 0; column < product.width; column += COLUMNS_PER_STRIP) {
        computeFourColumns(product, x, inputs, count, out, column);
      }
    }
  }

  /**
   * Adds {@code x[k] * weights[k]} to the sums, for each of the first {@code count} indices {@code
   * k} in {@code inputs}.
   */
  private static void addWeightedRows(
      float[][] weights, float[] x, int[] inputs, int count, float[] sums, int width) {
    int i = 0;
    for (; width == DEFAULT_HIDDEN_LAYER_WIDTH && i + 8 <= count; i += 8) {
      addEightInputsToDefaultWidthLayer(weights, x, inputs, i, sums);
    }
    for (; i + 4 <= count; i += 4) {
      if (width < FmaKernels.MIN_LENGTH_WORTH_VECTORIZING) {
        addFourInputsToNarrowLayer(weights, x, inputs, i, sums, width);
      } else {
        addFourInputsToWideLayer(weights, x, inputs, i, sums, width);
      }
    }
    for (; i < count; i++) {
      float[] a = weights[inputs[i]];
      float p = x[inputs[i]];
      for (int j = 0; j < width; j++) {
        sums[j] = fma(p, a[j], sums[j]);
      }
    }
  }

  /**
   * Adds the terms of eight inputs at once to the sums of a layer with 64 outputs. JDK 17
   * vectorises that many terms only in a loop of constant length.
   */
  private static void addEightInputsToDefaultWidthLayer(
      float[][] weights, float[] x, int[] inputs, int i, float[] sums) {
    float[] a = weights[inputs[i]];
    float[] b = weights[inputs[i + 1]];
    float[] c = weights[inputs[i + 2]];
    float[] d = weights[inputs[i + 3]];
    float[] e = weights[inputs[i + 4]];
    float[] f = weights[inputs[i + 5]];
    float[] g = weights[inputs[i + 6]];
    float[] h = weights[inputs[i + 7]];
    float p = x[inputs[i]];
    float q = x[inputs[i + 1]];
    float r = x[inputs[i + 2]];
    float s = x[inputs[i + 3]];
    float t = x[inputs[i + 4]];
    float u = x[inputs[i + 5]];
    float v = x[inputs[i + 6]];
    float w = x[inputs[i + 7]];
    for (int j = 0; j < DEFAULT_HIDDEN_LAYER_WIDTH; j++) {
      float half = fma(s, d[j], fma(r, c[j], fma(q, b[j], fma(p, a[j], sums[j]))));
      sums[j] = fma(w, h[j], fma(v, g[j], fma(u, f[j], fma(t, e[j], half))));
    }
  }

  private static void addFourInputsToNarrowLayer(
      float[][] weights, float[] x, int[] inputs, int i, float[] sums, int width) {
    float[] a = weights[inputs[i]];
    float[] b = weights[inputs[i + 1]];
    float[] c = weights[inputs[i + 2]];
    float[] d = weights[inputs[i + 3]];
    float p = x[inputs[i]];
    float q = x[inputs[i + 1]];
    float r = x[inputs[i + 2]];
    float s = x[inputs[i + 3]];
    for (int j = 0; j < width; j++) {
      sums[j] = fma(s, d[j], fma(r, c[j], fma(q, b[j], fma(p, a[j], sums[j]))));
    }
  }

  /**
   * Adds the terms of four inputs to the sums of a wide layer. It repeats {@link
   * #addFourInputsToNarrowLayer}, because HotSpot picks a loop's vector width from the mean length
   * that it has seen.
   */
  private static void addFourInputsToWideLayer(
      float[][] weights, float[] x, int[] inputs, int i, float[] sums, int width) {
    float[] a = weights[inputs[i]];
    float[] b = weights[inputs[i + 1]];
    float[] c = weights[inputs[i + 2]];
    float[] d = weights[inputs[i + 3]];
    float p = x[inputs[i]];
    float q = x[inputs[i + 1]];
    float r = x[inputs[i + 2]];
    float s = x[inputs[i + 3]];
    for (int j = 0; j < width; j++) {
      sums[j] = fma(s, d[j], fma(r, c[j], fma(q, b[j], fma(p, a[j], sums[j]))));
    }
  }

  /** Computes four of a layer's outputs for one row of inputs, with scalar arithmetic. */
  private static void computeFourColumns(
      MatrixProduct product, float[] x, int[] inputs, int count, float[] out, int column) {
    float[][] weights = product.matrix.rows;
    int stride = product.matrix.panelStride(column);
    int start = product.matrix.columnOffset(column);
    float a = product.bias[column];
    float b = product.bias[column + 1];
    float c = product.bias[column + 2];
    float d = product.bias[column + 3];
    for (int i = 0; i < count; i++) {
      float value = x[inputs[i]];
      float[] row = weights[inputs[i]];
      int at = inputs[i] * stride + start;
      a = fma(value, row[at], a);
      b = fma(value, row[at + 1], b);
      c = fma(value, row[at + 2], c);
      d = fma(value, row[at + 3], d);
    }
    out[column] = a;
    out[column + 1] = b;
    out[column + 2] = c;
    out[column + 3] = d;
  }
}
