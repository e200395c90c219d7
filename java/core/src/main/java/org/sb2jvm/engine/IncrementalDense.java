package org.sb2jvm.engine;

import java.util.Arrays;

/**
 * Computes the large layer after a network's convolutions as a sum of pieces, each the product of a
 * few neighbouring inputs. Such a layer waits for its weights to come from memory, and a piece
 * whose inputs are as in the last image needs none of them.
 */
final class IncrementalDense extends Step {
  /** A piece has this many inputs, which in the Nature CNN are the channels of one pixel. */
  private static final int DEPTH = 64;

  private static final int LEAST_INPUTS = 16 * DEPTH;
  private static final int LEAST_WEIGHTS = 1 << 18;

  private final Product[] products;
  private final PatchCoverage patches;

  private IncrementalDense(Tensor output, Tensor x, Product[] products) {
    super(output, x);
    this.products = products;
    this.patches =
        new PatchCoverage(Window.along(products.length), x.size, 1, products.length, DEPTH);
  }

  /**
   * Returns whether a product is worth computing in pieces, and if so reserves the memory that
   * keeps their results.
   */
  static boolean reserve(Schedule schedule, Tensor x, Tensor weights) {
    return schedule.remembersImages()
        && x.size == weights.shape[0]
        && x.size >= LEAST_INPUTS
        && x.size % DEPTH == 0
        && weights.size >= LEAST_WEIGHTS
        && !schedule.isConstant(x)
        && x.isPermutation()
        && schedule.mayRemember(x.size + weights.size / DEPTH);
  }

  /** Plans the product of one row. {@code name} is the name of the weights in the graph. */
  static Tensor plan(Schedule schedule, String name, Tensor x, Tensor weights, Tensor bias) {
    int count = x.size / DEPTH;
    int width = weights.shape[1];
    // The pieces follow the order in memory, where a pixel's channels lie together however x was
    // flattened.
    int[] inputs = x.elementsByPosition();
    RowLayout rows = new RowLayout(Shapes.multiples(count, DEPTH), new int[1], DEPTH);
    Product[] products = new Product[count];
    for (int piece = 0; piece < count; piece++) {
      int[] own = Arrays.copyOfRange(inputs, piece * DEPTH, (piece + 1) * DEPTH);
      Matrix matrix = schedule.matrix(name, weights, own);
      Tensor ownBias = piece == 0 ? bias : schedule.absent(1);
      products[piece] = new Product(schedule, x, rows, matrix, ownBias, false, null);
    }
    Tensor parts = schedule.allocate(count, width);
    schedule.add(new IncrementalDense(parts, x, products));
    return sumRows(schedule, parts);
  }

  /** Adds half of the rows to the other half, until one is left. */
  private static Tensor sumRows(Schedule schedule, Tensor rows) {
    int count = rows.shape[0];
    int half = count / 2;
    if (half == 0) {
      return rows;
    }
    Tensor first = Views.slice(schedule, rows, 0, 0, half);
    Tensor second = Views.slice(schedule, rows, 0, half, 2 * half);
    Tensor sum = sumRows(schedule, Binary.add(schedule, first, second));
    return count % 2 == 0
        ? sum
        : Binary.add(schedule, sum, Views.slice(schedule, rows, 0, count - 1, count));
  }

  @Override
  void run(PlanMemory memory) {
    float[] x = memory.buffers[inputs[0]];
    LastImage last = memory.lastImages[output];
    int count = last.replace(x, memory.kernels);
    for (int i = 0; i < count; i++) {
      int piece = count == products.length ? i : last.changed[i];
      memory.kernels.multiplyOne(products[piece], x, piece, memory.buffers[output], memory.scratch);
    }
    last.confirm();
  }

  @Override
  PatchCoverage reusedPatches() {
    return patches;
  }
}
