package org.sb2jvm.engine;

/** Plans Gemm, and MatMul with constant weights, as a product along the last axis. */
final class Dense {
  private Dense() {}

  static Tensor gemm(Planner planner, Node node) {
    node.expect(2, 3, "alpha", "beta", "transA", "transB");
    node.expectDefault("alpha", 1f);
    node.expectDefault("beta", 1f);
    node.expectDefault("transA", 0);
    node.expectDefault("transB", 0);
    Tensor bias = node.has(2) ? planner.input(node, 2) : planner.schedule.absent(1);
    Tensor x = planner.input(node, 0).ofRank(2);
    return plan(planner, node, x, planner.input(node, 1).ofRank(2), bias);
  }

  /**
   * Plans {@code x W + b}. The {@code weights} must be the node's second input, whose name lets
   * plans share them.
   */
  static Tensor plan(Planner planner, Node node, Tensor x, Tensor weights, Tensor bias) {
    Schedule schedule = planner.schedule;
    int last = x.rank() - 1;
    int depth = weights.shape[0];
    if (x.shape[last] != depth) {
      throw Shapes.mismatch(x.shape, weights.shape);
    }
    schedule.requireConstant(weights);
    int count = x.size / depth;
    int[] shape = Shapes.with(x.shape, last, weights.shape[1]);
    schedule.budget.spendOnProduct(count, weights.size);
    if (IncrementalDense.reserve(schedule, x, weights)) {
      return IncrementalDense.plan(schedule, node.inputs.get(1), x, weights, bias).reshape(shape);
    }
    Matrix matrix = schedule.matrix(node.inputs.get(1), weights, Shapes.range(depth));
    boolean byColumn =
        schedule.kernels.prefersColumns(count, depth, matrix.width, schedule.isSparse(x));
    boolean inColumns = byColumn && liesInColumns(x, count, depth);
    RowLayout rows =
        inColumns
            ? new RowLayout(Shapes.range(count), Shapes.multiples(depth, count), 1)
            : new RowLayout(Shapes.multiples(count, depth), new int[1], depth);
    Tensor source = inColumns ? x : Copy.inOrder(schedule, x);
    return Product.plan(schedule, source, rows, matrix, bias, byColumn, null).reshape(shape);
  }

  private static boolean liesInColumns(Tensor x, int count, int depth) {
    for (int element = 0; element < x.size; element++) {
      if (x.position(element) != element % depth * count + element / depth) {
        return false;
      }
    }
    return true;
  }
}
