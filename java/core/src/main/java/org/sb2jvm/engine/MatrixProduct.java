package org.sb2jvm.engine;

/**
 * Computes {@code x W + b} with constant weights, for each of several rows of inputs.
 *
 * <p>Every inner loop starts each result at the bias, and adds the terms in the order of the
 * inputs. A skipped zero changes nothing. So a row has the same bits whichever loop computes it,
 * which lets the engine change loops as the JVM warms up, and reuse the results of an earlier
 * image. Only a product of a single row may add its terms in another order.
 */
final class MatrixProduct extends PlanStep {
  /**
   * If a layer has fewer outputs than this, a loop along its output columns is too short to
   * vectorise.
   */
  static final int NARROW_LAYER_WIDTH_LIMIT = 16;

  final RowLayout rows;
  final int depth;
  final int width;
  final WeightMatrix matrix;
  final float[] bias;

  /**
   * This is true if so many of the layer's inputs will be zero that skipping their weights is
   * faster. No input is then negative.
   */
  final boolean sparse;

  /** This is true if the results lie column after column in the output, and not row after row. */
  final boolean byColumn;

  final boolean relu;

  /**
   * This is true if the matrix product has only one row of inputs, which lies at the start of its
   * buffer.
   */
  final boolean singleRow;

  /**
   * This lists the indices of all the layer's inputs, for inner loops that take a list of the
   * inputs to add.
   */
  final int[] everyInput;

  private final Tensor input;
  private final int[] everyRow;
  private final PatchCoverage patches;

  /**
   * Creates the step for a matrix product. {@code patches} is null unless the product is a
   * convolution that reuses its results for the previous image.
   */
  MatrixProduct(
      PlanBuilder builder,
      Tensor x,
      RowLayout rows,
      WeightMatrix matrix,
      Tensor bias,
      boolean byColumn,
      PatchCoverage patches) {
    super(builder.allocateTensor(rows.rowCount(), matrix.width), x);
    this.input = x;
    this.rows = rows;
    this.depth = matrix.rows.length;
    this.width = matrix.width;
    this.matrix = matrix;
    this.bias =
        builder.constantInRowMajor(TensorViews.broadcastTo(builder, bias, 1, width)).clone();
    for (int i = 0; i < width; i++) {
      // Adding 0 turns a bias of -0 into 0. A sum that starts at -0 would differ in sign if a zero
      // term is skipped.
      this.bias[i] += 0f;
    }
    this.sparse = builder.isSparse(x) && matrix.finite;
    this.byColumn = byColumn;
    this.singleRow = rows.rowCount() == 1 && rows.runs.length == 1;
    this.relu = false;
    this.everyInput = Shapes.indicesBelow(depth);
    this.everyRow = Shapes.indicesBelow(rows.rowCount());
    this.patches = patches;
  }

  /** Creates a copy of a matrix product that also applies a relu to its results. */
  private MatrixProduct(MatrixProduct linear, Tensor result) {
    super(result, linear.input);
    this.input = linear.input;
    this.rows = linear.rows;
    this.depth = linear.depth;
    this.width = linear.width;
    this.matrix = linear.matrix;
    this.bias = linear.bias;
    this.sparse = linear.sparse;
    this.byColumn = linear.byColumn;
    this.singleRow = linear.singleRow;
    this.relu = true;
    this.everyInput = linear.everyInput;
    this.everyRow = linear.everyRow;
    this.patches = linear.patches;
  }

  /**
   * Plans the product of the given rows of {@code x} with a weight matrix, and returns the result,
   * whose shape is rows by output columns.
   */
  static Tensor planProduct(
      PlanBuilder builder,
      Tensor x,
      RowLayout rows,
      WeightMatrix matrix,
      Tensor bias,
      boolean byColumn,
      PatchCoverage patches) {
    MatrixProduct product = new MatrixProduct(builder, x, rows, matrix, bias, byColumn, patches);
    builder.addOrConstantFoldStep(product);
    if (!product.byColumn) {
      return new Tensor(product.output, new int[] {rows.rowCount(), matrix.width}, null);
    }
    Tensor columns = new Tensor(product.output, new int[] {matrix.width, rows.rowCount()}, null);
    return TensorViews.transpose(builder, columns, 1, 0);
  }

  /**
   * Applies a relu to a layer's finished sums in place, if a relu was fused into this matrix
   * product.
   */
  void applyFusedRelu(float[] sums, int size) {
    if (relu) {
      for (int i = 0; i < size; i++) {
        sums[i] = Math.max(sums[i], 0);
      }
    }
  }

  /**
   * Copies one row's results, which start at {@code results[first]}, to their places in the output
   * buffer.
   */
  void storeRowResults(float[] results, int first, int row, float[] out) {
    if (byColumn) {
      for (int column = 0; column < width; column++) {
        out[column * everyRow.length + row] = results[first + column];
      }
    } else {
      System.arraycopy(results, first, out, row * width, width);
    }
  }

  @Override
  void run(PlanMemory memory) {
    float[] x = memory.buffers[inputs[0]];
    float[] out = memory.buffers[output];
    Kernels kernels = memory.kernels;
    if (singleRow) {
      kernels.multiplyContiguousRow(this, x, out, memory.scratch);
    } else if (patches == null) {
      kernels.multiplyChosenRows(this, x, everyRow, everyRow.length, out, memory.scratch);
    } else {
      PreviousImageCache last = memory.lastImages[output];
      int count = last.updateAndCountChangedPatches(x, kernels);
      int[] chosen = count == everyRow.length ? everyRow : last.changedPatches;
      kernels.multiplyChosenRows(this, x, chosen, count, out, memory.scratch);
      last.markResultsComputed();
    }
  }

  @Override
  PlanStep withFusedRelu(Tensor result) {
    return result.size == rows.rowCount() * width ? new MatrixProduct(this, result) : null;
  }

  @Override
  PatchCoverage coverageOfCachedPatches() {
    return patches;
  }
}
