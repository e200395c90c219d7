package org.sb2jvm.engine;

/** Kernels for any JVM, as loops that are small and simple enough for the JIT to vectorise. */
final class PlainKernels implements Kernels {
  @Override
  public String name() {
    return "plain";
  }

  @Override
  public int groupRows() {
    return 128;
  }

  @Override
  public Step step(Product product) {
    // Loops run along the longer side. Along the rows they cannot skip zeros, and must gather.
    int fewestRows = Math.max(16, product.sparse ? 3 * product.width : product.width * 3 / 2);
    if (product.width < WeightedSum.LONG && product.rows.count() >= fewestRows) {
      return new PlainTransposedProduct(product);
    }
    return new PlainProduct(product);
  }

  @Override
  public void tanh(float[] x, float[] out, int size) {
    clip(x, -Tanh.LIMIT, Tanh.LIMIT, out, size);
    clippedTanh(out, size);
  }

  @Override
  public void sigmoid(float[] x, float[] out, int size) {
    for (int i = 0; i < size; i++) {
      out[i] = Math.min(Math.max(0.5f * x[i], -Tanh.LIMIT), Tanh.LIMIT);
    }
    clippedTanh(out, size);
    for (int i = 0; i < size; i++) {
      out[i] = 0.5f * out[i] + 0.5f;
    }
  }

  private static void clippedTanh(float[] values, int size) {
    for (int i = 0; i < size; i++) {
      float x = values[i];
      float s = x * x;
      float p = (((Tanh.P4 * s + Tanh.P3) * s + Tanh.P2) * s + Tanh.P1) * s + 1;
      float q = (((Tanh.Q4 * s + Tanh.Q3) * s + Tanh.Q2) * s + Tanh.Q1) * s + 1;
      values[i] = x * p / q;
    }
  }

  @Override
  public void relu(float[] x, float[] out, int size) {
    for (int i = 0; i < size; i++) {
      out[i] = Math.max(x[i], 0);
    }
  }

  @Override
  public void clip(float[] x, float low, float high, float[] out, int size) {
    for (int i = 0; i < size; i++) {
      out[i] = Math.min(Math.max(x[i], low), high);
    }
  }

  @Override
  public void add(float[] a, float[] b, float[] out, int size) {
    for (int i = 0; i < size; i++) {
      out[i] = a[i] + b[i];
    }
  }

  @Override
  public void subtract(float[] a, float[] b, float[] out, int size) {
    for (int i = 0; i < size; i++) {
      out[i] = a[i] - b[i];
    }
  }

  @Override
  public void multiply(float[] a, float[] b, float[] out, int size) {
    for (int i = 0; i < size; i++) {
      out[i] = a[i] * b[i];
    }
  }

  @Override
  public void divide(float[] a, float[] b, float[] out, int size) {
    for (int i = 0; i < size; i++) {
      out[i] = a[i] / b[i];
    }
  }
}
