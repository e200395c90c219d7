package org.sb2jvm.engine;

import java.util.Arrays;

/**
 * Multiplies two stacks of matrices, neither of which is a constant weight matrix, as attention
 * does.
 */
final class MatMul extends PlanStep {
  private static final int COLUMNS_PER_STRIP = 8;

  private final int matrices;
  private final int rows;
  private final int depth;
  private final int columns;

  private MatMul(Tensor output, Tensor a, Tensor b) {
    super(output, a, b);
    this.rows = a.shape[a.rank() - 2];
    this.depth = a.shape[a.rank() - 1];
    this.columns = b.shape[b.rank() - 1];
    this.matrices = output.size / (rows * columns);
  }

  static Tensor planMatMul(GraphPlanner planner, OnnxNode node) {
    node.requireInputCountAndKnownAttributes(2, 2);
    Tensor a = planner.floatInput(node, 0);
    Tensor b = planner.floatInput(node, 1);
    if (a.rank() == 0 || b.rank() == 0) {
      throw Shapes.shapeMismatchError(a.shape, b.shape);
    }
    // As in NumPy, a vector is a matrix of one row or column, and the result lacks that dimension.
    Tensor result =
        planBatchedMatMul(
            planner,
            node,
            a.rank() == 1 ? a.reshape(1, a.size) : a,
            b.rank() == 1 ? b.reshape(b.size, 1) : b);
    int from = result.rank() - (a.rank() == 1 ? 2 : 1);
    int to = result.rank() - (b.rank() == 1 ? 0 : 1);
    return result.reshape(Shapes.replaceDimensions(result.shape, from, to));
  }

  private static Tensor planBatchedMatMul(GraphPlanner planner, OnnxNode node, Tensor a, Tensor b) {
    PlanBuilder builder = planner.builder;
    if (b.rank() == 2 && builder.isConstant(b)) {
      return DenseLayerPlanner.planDenseLayer(planner, node, a, b, builder.knownZeros(1));
    }
    int rows = a.shape[a.rank() - 2];
    int depth = a.shape[a.rank() - 1];
    int columns = b.shape[b.rank() - 1];
    if (b.shape[b.rank() - 2] != depth) {
      throw Shapes.shapeMismatchError(a.shape, b.shape);
    }
    int[] stack =
        Shapes.broadcast(
            Arrays.copyOf(a.shape, a.rank() - 2), Arrays.copyOf(b.shape, b.rank() - 2));
    int end = stack.length;
    Tensor left =
        TensorViews.broadcastTo(builder, a, Shapes.replaceDimensions(stack, end, end, rows, depth));
    Tensor right =
        TensorViews.broadcastTo(
            builder, b, Shapes.replaceDimensions(stack, end, end, depth, columns));
    Tensor result =
        builder.allocateTensor(Shapes.replaceDimensions(stack, end, end, rows, columns));
    builder.budget.chargeMatrixProductOperations(result.size / columns, (long) depth * columns);
    builder.addOrConstantFoldStep(
        new MatMul(
            result, CopyStep.toRowMajor(builder, left), CopyStep.toRowMajor(builder, right)));
    builder.budget.chargeNumbersReadOrWritten(left.size - a.size + right.size - b.size);
    return result;
  }

  @Override
  void run(PlanMemory memory) {
    float[] a = memory.buffers[inputs[0]];
    float[] b = memory.buffers[inputs[1]];
    float[] out = memory.buffers[output];
    for (int row = 0; row < matrices * rows; row++) {
      int matrix = row / rows * depth * columns;
      // The last block of eight columns may write past the row's end into the next row, which is
      // computed later and overwrites it.
      for (int column = 0; column < columns; column += COLUMNS_PER_STRIP) {
        computeEightColumns(a, row * depth, b, matrix + column, out, row * columns + column);
      }
    }
  }

  /**
   * Computes eight output columns of one row at once, because each addition to a single sum would
   * wait for the one before.
   */
  private void computeEightColumns(
      float[] a, int startA, float[] b, int startB, float[] out, int target) {
    float sum0 = 0;
    float sum1 = 0;
    float sum2 = 0;
    float sum3 = 0;
    float sum4 = 0;
    float sum5 = 0;
    float sum6 = 0;
    float sum7 = 0;
    for (int k = 0; k < depth; k++) {
      float value = a[startA + k];
      int at = startB + k * columns;
      sum0 += value * b[at];
      sum1 += value * b[at + 1];
      sum2 += value * b[at + 2];
      sum3 += value * b[at + 3];
      sum4 += value * b[at + 4];
      sum5 += value * b[at + 5];
      sum6 += value * b[at + 6];
      sum7 += value * b[at + 7];
    }
    out[target] = sum0;
    out[target + 1] = sum1;
    out[target + 2] = sum2;
    out[target + 3] = sum3;
    out[target + 4] = sum4;
    out[target + 5] = sum5;
    out[target + 6] = sum6;
    out[target + 7] = sum7;
  }
}
