package org.sb2jvm.engine;

/** A product {@code x W + b} with constant weights, as a set of kernels receives it to pack. */
final class Product {
  /** How far past the last result a kernel may write. */
  static final int SPARE = 2 * Kernels.PADDING;

  final Tensor x;
  final Rows rows;

  /** Receives each row's {@code width} results, one row after another. */
  final Tensor result;

  /** Row-major, {@code depth} by {@code width}. */
  final float[] weights;

  final float[] bias;
  final int depth;
  final int width;

  /** Whether so many of the inputs will be zero that skipping their weights pays. */
  final boolean sparse;

  private Product(Schedule schedule, Tensor x, Rows rows, Tensor weights, Tensor bias) {
    this.x = x;
    this.rows = rows;
    this.depth = weights.shape[0];
    this.width = weights.shape[1];
    schedule.spend(rows.count(), weights.size);
    schedule.reserve(depth * (long) (width + SPARE));
    this.result = schedule.allocate(new int[] {rows.count(), width}, SPARE);
    this.weights = schedule.values(weights);
    this.bias = schedule.values(Views.expand(schedule, bias, 1, width));
    this.sparse = schedule.isSparse(x) && allFinite(this.weights, weights.size);
  }

  /** Multiplies the given rows of {@code x}, and returns the results as rows by width. */
  static Tensor plan(Schedule schedule, Tensor x, Rows rows, Tensor weights, Tensor bias) {
    Product product = new Product(schedule, x, rows, weights, bias);
    schedule.add(schedule.kernels.step(product));
    return product.result;
  }

  static Tensor gemm(Planner planner, Node node) {
    node.expect(2, 3, "alpha", "beta", "transA", "transB");
    node.expectDefault("alpha", 1f);
    node.expectDefault("beta", 1f);
    node.expectDefault("transA", 0);
    node.expectDefault("transB", 0);
    Tensor bias = node.has(2) ? planner.input(node, 2) : planner.schedule.absent(1);
    Tensor x = planner.input(node, 0).ofRank(2);
    return dense(planner.schedule, x, planner.input(node, 1).ofRank(2), bias);
  }

  /** Multiplies along the last axis of {@code x}. */
  static Tensor dense(Schedule schedule, Tensor x, Tensor weights, Tensor bias) {
    int last = x.rank() - 1;
    int depth = weights.shape[0];
    if (x.shape[last] != depth) {
      throw Shapes.mismatch(x.shape, weights.shape);
    }
    int[] starts = Views.offsets(schedule, new int[] {x.size / depth}, new int[] {depth}, 0);
    Rows rows = new Rows(starts, new int[1], depth);
    return plan(schedule, Copy.inOrder(schedule, x), rows, weights, bias)
        .reshape(Shapes.with(x.shape, last, weights.shape[1]));
  }

  /** Skipping weights would hide the NaN that zero times an infinity gives. */
  private static boolean allFinite(float[] values, int count) {
    for (int i = 0; i < count; i++) {
      if (values[i] - values[i] != 0) {
        return false;
      }
    }
    return true;
  }

  /** Returns so many columns of the weights from the first, row-major, with zeros past the last. */
  float[] panel(int firstColumn, int columns) {
    float[] panel = new float[depth * columns];
    int present = Math.min(columns, width - firstColumn);
    for (int k = 0; k < depth; k++) {
      System.arraycopy(weights, k * width + firstColumn, panel, k * columns, present);
    }
    return panel;
  }

  /** Tells whether this is one row, whose numbers are the first of the buffer. */
  boolean isSingleRow() {
    return rows.count() == 1 && rows.runs.length == 1;
  }
}
