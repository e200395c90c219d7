package org.sb2jvm.engine;

import java.util.Arrays;

/**
 * Computes the large dense layer after a network's convolutions as a sum of pieces, each the
 * product of a few neighbouring inputs. Such a layer is limited by the speed of reading its
 * weights, and a piece whose inputs have not changed since the last image reads none.
 */
final class IncrementalDenseStep extends PlanStep {
  /**
   * Each separately cached piece of the dense layer has this many inputs, which in the Nature CNN
   * are the channels of one pixel.
   */
  private static final int INPUTS_PER_PIECE = 64;

  private static final int MIN_INPUTS_FOR_CACHING = 16 * INPUTS_PER_PIECE;
  private static final int MIN_WEIGHTS_FOR_CACHING = 1 << 18;

  private final MatrixProduct[] products;
  private final PatchCoverage patches;

  private IncrementalDenseStep(Tensor output, Tensor x, MatrixProduct[] products) {
    super(output, x);
    this.products = products;
    this.patches =
        new PatchCoverage(
            SlidingWindow.overEachPixelOfLine(products.length),
            x.size,
            1,
            products.length,
            INPUTS_PER_PIECE);
  }

  /**
   * Returns whether a dense layer is worth computing in separately cached pieces, and if so
   * reserves the memory for their results.
   */
  static boolean tryReserveResultCache(PlanBuilder builder, Tensor x, Tensor weights) {
    return builder.cachesImages()
        && x.size == weights.shape[0]
        && x.size >= MIN_INPUTS_FOR_CACHING
        && x.size % INPUTS_PER_PIECE == 0
        && weights.size >= MIN_WEIGHTS_FOR_CACHING
        && !builder.isConstant(x)
        && x.isPermutationOfBuffer()
        && builder.tryReserveCacheMemory(x.size + weights.size / INPUTS_PER_PIECE);
  }

  /**
   * Plans a dense layer for one row of inputs, as separately cached pieces. {@code name} is the
   * name of the weights in the graph.
   */
  static Tensor planAsCachedPieces(
      PlanBuilder builder, String name, Tensor x, Tensor weights, Tensor bias) {
    int count = x.size / INPUTS_PER_PIECE;
    int width = weights.shape[1];
    // The layer's inputs are cut into pieces by their order in memory, where a pixel's channels lie
    // together however x was flattened.
    int[] inputs = x.elementIndicesInBufferOrder();
    RowLayout rows =
        new RowLayout(
            Shapes.multiplesOfStep(count, INPUTS_PER_PIECE), new int[1], INPUTS_PER_PIECE);
    MatrixProduct[] products = new MatrixProduct[count];
    for (int piece = 0; piece < count; piece++) {
      int[] own =
          Arrays.copyOfRange(inputs, piece * INPUTS_PER_PIECE, (piece + 1) * INPUTS_PER_PIECE);
      WeightMatrix matrix = builder.sharedWeightMatrix(name, weights, own);
      Tensor ownBias = piece == 0 ? bias : builder.knownZeros(1);
      products[piece] = new MatrixProduct(builder, x, rows, matrix, ownBias, false, null);
    }
    Tensor parts = builder.allocateTensor(count, width);
    builder.addOrConstantFoldStep(new IncrementalDenseStep(parts, x, products));
    return planSumOfRows(builder, parts);
  }

  /**
   * Plans the sum of a tensor's rows, by adding half of the rows to the other half until one row is
   * left.
   */
  private static Tensor planSumOfRows(PlanBuilder builder, Tensor rows) {
    int count = rows.shape[0];
    int half = count / 2;
    if (half == 0) {
      return rows;
    }
    Tensor first = TensorViews.slice(builder, rows, 0, 0, half);
    Tensor second = TensorViews.slice(builder, rows, 0, half, 2 * half);
    Tensor sum = planSumOfRows(builder, BinaryOperatorStep.planAdd(builder, first, second));
    return count % 2 == 0
        ? sum
        : BinaryOperatorStep.planAdd(
            builder, sum, TensorViews.slice(builder, rows, 0, count - 1, count));
  }

  @Override
  void run(PlanMemory memory) {
    float[] x = memory.buffers[inputs[0]];
    PreviousImageCache last = memory.lastImages[output];
    int count = last.updateAndCountChangedPatches(x, memory.kernels);
    for (int i = 0; i < count; i++) {
      int piece = count == products.length ? i : last.changedPatches[i];
      memory.kernels.multiplyRowAtIndex(
          products[piece], x, piece, memory.buffers[output], memory.scratch);
    }
    last.markResultsComputed();
  }

  @Override
  PatchCoverage coverageOfCachedPatches() {
    return patches;
  }
}
