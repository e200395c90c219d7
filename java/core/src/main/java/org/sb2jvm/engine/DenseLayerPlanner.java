package org.sb2jvm.engine;

/** Plans ONNX's Gemm, and MatMul with constant weights, as a matrix product along the last axis. */
final class DenseLayerPlanner {
  private DenseLayerPlanner() {}

  static Tensor planGemm(GraphPlanner planner, OnnxNode node) {
    node.requireInputCountAndKnownAttributes(2, 3, "alpha", "beta", "transA", "transB");
    node.requireDefaultAttribute("alpha", 1f);
    node.requireDefaultAttribute("beta", 1f);
    node.requireDefaultAttribute("transA", 0);
    node.requireDefaultAttribute("transB", 0);
    Tensor bias = node.hasInput(2) ? planner.floatInput(node, 2) : planner.builder.knownZeros(1);
    Tensor x = planner.floatInput(node, 0).requireRank(2);
    return planDenseLayer(planner, node, x, planner.floatInput(node, 1).requireRank(2), bias);
  }

  /**
   * Plans the dense layer {@code x W + b}. The {@code weights} must be the node's second input,
   * because plans share weights by that input's name.
   */
  static Tensor planDenseLayer(
      GraphPlanner planner, OnnxNode node, Tensor x, Tensor weights, Tensor bias) {
    PlanBuilder builder = planner.builder;
    int last = x.rank() - 1;
    int depth = weights.shape[0];
    if (x.shape[last] != depth) {
      throw Shapes.shapeMismatchError(x.shape, weights.shape);
    }
    builder.requireConstant(weights);
    int count = x.size / depth;
    int[] shape = Shapes.withDimension(x.shape, last, weights.shape[1]);
    builder.budget.chargeMatrixProductOperations(count, weights.size);
    if (IncrementalDenseStep.tryReserveResultCache(builder, x, weights)) {
      return IncrementalDenseStep.planAsCachedPieces(builder, node.inputs.get(1), x, weights, bias)
          .reshape(shape);
    }
    WeightMatrix matrix =
        builder.sharedWeightMatrix(node.inputs.get(1), weights, Shapes.indicesBelow(depth));
    boolean byColumn =
        builder.kernels.prefersColumnMajor(count, depth, matrix.width, builder.isSparse(x));
    boolean inColumns = byColumn && isColumnMajor(x, count, depth);
    RowLayout rows =
        inColumns
            ? new RowLayout(Shapes.indicesBelow(count), Shapes.multiplesOfStep(depth, count), 1)
            : new RowLayout(Shapes.multiplesOfStep(count, depth), new int[1], depth);
    Tensor source = inColumns ? x : CopyStep.toRowMajor(builder, x);
    return MatrixProduct.planProduct(builder, source, rows, matrix, bias, byColumn, null)
        .reshape(shape);
  }

  private static boolean isColumnMajor(Tensor x, int count, int depth) {
    for (int element = 0; element < x.size; element++) {
      if (x.bufferPositionOf(element) != element % depth * count + element / depth) {
        return false;
      }
    }
    return true;
  }
}
