package org.sb2jvm.engine;

/**
 * Computes {@code x W + b} with constant weights, for each of some rows.
 *
 * <p>A kernel starts each result at the bias, and adds the terms in the order of the inputs. A
 * skipped zero changes nothing. So a row has the same bits whichever loop computes it, which lets
 * the engine change kernels as the JVM warms up, and reuse the results of an earlier image. Only a
 * product of a single row may have an order of its own.
 */
final class Product extends Step {
  /** Below this width, a loop along the columns is too short to vectorise. */
  static final int NARROW = 16;

  final RowLayout rows;
  final int depth;
  final int width;
  final Matrix matrix;
  final float[] bias;

  /**
   * This is true if so many inputs will be zero that skipping their weights pays. No input is then
   * negative.
   */
  final boolean sparse;

  /** This is true if the results lie column after column in the output, and not row after row. */
  final boolean byColumn;

  final boolean relu;

  /** This is true if the product has one row, which lies at the start of its buffer. */
  final boolean singleRow;

  /** This lists the indices of all inputs, for kernels that take a list of the inputs to add. */
  final int[] everyInput;

  private final Tensor input;
  private final int[] everyRow;
  private final PatchCoverage patches;

  /** {@code patches} is null unless this is a convolution that reuses its last results. */
  Product(
      Schedule schedule,
      Tensor x,
      RowLayout rows,
      Matrix matrix,
      Tensor bias,
      boolean byColumn,
      PatchCoverage patches) {
    super(schedule.allocate(rows.count(), matrix.width), x);
    this.input = x;
    this.rows = rows;
    this.depth = matrix.rows.length;
    this.width = matrix.width;
    this.matrix = matrix;
    this.bias = schedule.values(Views.expand(schedule, bias, 1, width)).clone();
    for (int i = 0; i < width; i++) {
      // This turns -0 into 0. A sum that starts at -0 would differ in sign if a zero term is
      // skipped.
      this.bias[i] += 0f;
    }
    this.sparse = schedule.isSparse(x) && matrix.finite;
    this.byColumn = byColumn;
    this.singleRow = rows.count() == 1 && rows.runs.length == 1;
    this.relu = false;
    this.everyInput = Shapes.range(depth);
    this.everyRow = Shapes.range(rows.count());
    this.patches = patches;
  }

  /** Copies a product, and adds a relu after it. */
  private Product(Product linear, Tensor result) {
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

  /** Multiplies the given rows of {@code x}, and returns the results as rows by width. */
  static Tensor plan(
      Schedule schedule,
      Tensor x,
      RowLayout rows,
      Matrix matrix,
      Tensor bias,
      boolean byColumn,
      PatchCoverage patches) {
    Product product = new Product(schedule, x, rows, matrix, bias, byColumn, patches);
    schedule.add(product);
    if (!product.byColumn) {
      return new Tensor(product.output, new int[] {rows.count(), matrix.width}, null);
    }
    Tensor columns = new Tensor(product.output, new int[] {matrix.width, rows.count()}, null);
    return Views.transpose(schedule, columns, 1, 0);
  }

  /** Applies the relu, if there is one, to finished sums. */
  void activate(float[] sums, int size) {
    if (relu) {
      for (int i = 0; i < size; i++) {
        sums[i] = Math.max(sums[i], 0);
      }
    }
  }

  /** Copies a row's results, from the given index of an array, to their places in the output. */
  void store(float[] results, int first, int row, float[] out) {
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
      kernels.multiplyRow(this, x, out, memory.scratch);
    } else if (patches == null) {
      kernels.multiply(this, x, everyRow, everyRow.length, out, memory.scratch);
    } else {
      LastImage last = memory.lastImages[output];
      int count = last.replace(x, kernels);
      int[] chosen = count == everyRow.length ? everyRow : last.changed;
      kernels.multiply(this, x, chosen, count, out, memory.scratch);
      last.confirm();
    }
  }

  @Override
  Step withRelu(Tensor result) {
    return result.size == rows.count() * width ? new Product(this, result) : null;
  }

  @Override
  PatchCoverage reusedPatches() {
    return patches;
  }
}
