package org.sb2jvm.engine;

/**
 * Lays out weights and groups as {@link VectorKernels} want them, and computes them with plain
 * loops. It does not touch the Vector API, whose classes take longer to load than a policy does.
 */
class VectorStandIn extends FmaKernels {
  @Override
  int[] groupSizes() {
    return new int[] {60, 30, 10, 5};
  }

  @Override
  int stride(int width, boolean manyRows) {
    // A tile reads two vectors of each input's weights, and a single row reads four or eight.
    if (manyRows || width <= Product.NARROW) {
      return Product.NARROW;
    }
    return width <= Matrix.PANEL / 2 ? Matrix.PANEL / 2 : Matrix.PANEL;
  }

  @Override
  void multiply(Product product, float[] x, int[] chosen, int count, float[] out, Scratch scratch) {
    for (int i = 0; i < count; i++) {
      multiplyOne(product, x, chosen[i], out, scratch);
    }
  }

  @Override
  boolean prefersColumns(int rows, int width, boolean sparse) {
    return false;
  }
}
