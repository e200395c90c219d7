package org.sb2jvm.engine;

import java.util.Arrays;

/** Adds weight rows into the output four at a time, which the JIT vectorises. */
final class PlainMatrix implements Matrix {
  private final float[][] rows;
  private final float[] bias;
  private final int width;

  PlainMatrix(Weights weights) {
    width = weights.width;
    bias = weights.bias;
    rows = new float[weights.depth][];
    for (int k = 0; k < rows.length; k++) {
      rows[k] = Arrays.copyOfRange(weights.values, k * width, (k + 1) * width);
    }
  }

  @Override
  public void multiply(float[] x, float[] out, Frame scratch) {
    System.arraycopy(bias, 0, out, 0, width);
    int k = 0;
    for (; k + 4 <= rows.length; k += 4) {
      float[] a = rows[k];
      float[] b = rows[k + 1];
      float[] c = rows[k + 2];
      float[] d = rows[k + 3];
      float p = x[k];
      float q = x[k + 1];
      float r = x[k + 2];
      float s = x[k + 3];
      for (int j = 0; j < width; j++) {
        out[j] += p * a[j] + q * b[j] + (r * c[j] + s * d[j]);
      }
    }
    for (; k < rows.length; k++) {
      for (int j = 0; j < width; j++) {
        out[j] += x[k] * rows[k][j];
      }
    }
  }

  @Override
  public void multiplyEach(Frame[] frames, int count, int input, int output) {
    for (int row = 0; row < count; row++) {
      multiply(frames[row].buffers[input], frames[row].buffers[output], frames[0]);
    }
  }

  @Override
  public void multiplyRows(float[] x, int[] starts, int[] offsets, float[] out, Frame scratch) {
    float[][] room = scratch.rows(2, Math.max(width, offsets.length));
    for (int row = 0; row < starts.length; row++) {
      for (int k = 0; k < offsets.length; k++) {
        room[0][k] = x[starts[row] + offsets[k]];
      }
      multiply(room[0], room[1], scratch);
      System.arraycopy(room[1], 0, out, row * width, width);
    }
  }
}
