package org.sb2jvm.engine;

/** Multiplies one row by constant weights and adds a bias. */
final class Dense extends Step {
  private final Matrix matrix;

  private Dense(Tensor output, Tensor x, Matrix matrix) {
    super(output, x);
    this.matrix = matrix;
  }

  static Tensor gemm(Planner planner, Node node) {
    node.expect(2, 3, "alpha", "beta", "transA", "transB");
    node.expectDefault("alpha", 1f);
    node.expectDefault("beta", 1f);
    node.expectDefault("transA", 0);
    node.expectDefault("transB", 0);
    Tensor bias = node.has(2) ? planner.input(node, 2) : planner.schedule.absent(1);
    Tensor x = planner.input(node, 0).ofRank(2);
    return plan(planner.schedule, x, planner.input(node, 1).ofRank(2), bias);
  }

  /** Plans {@code x W + b} over the last axis of {@code x}. */
  static Tensor plan(Schedule schedule, Tensor x, Tensor weights, Tensor bias) {
    int depth = weights.shape[0];
    int width = weights.shape[1];
    if (x.shape[x.rank() - 1] != depth) {
      throw Shapes.mismatch(x.shape, weights.shape);
    }
    int rows = x.size / depth;
    int[] shape = Shapes.with(x.shape, x.rank() - 1, width);
    Tensor source = Copy.inOrder(schedule, x);
    Matrix matrix = pack(schedule, source, rows, weights, bias);
    if (rows > 1) {
      int[] starts = Views.offsets(schedule, new int[] {rows}, new int[] {depth}, 0);
      return Convolution.overRows(schedule, source, starts, Shapes.axes(depth), matrix, shape);
    }
    Tensor result = schedule.allocate(shape);
    schedule.add(new Dense(result, source, matrix));
    return result;
  }

  /** Packs the weights that so many rows of {@code x} will be multiplied by. */
  static Matrix pack(Schedule schedule, Tensor x, int rows, Tensor weights, Tensor bias) {
    int depth = weights.shape[0];
    int width = weights.shape[1];
    schedule.spend(rows, weights.size);
    schedule.reserve((long) depth * Kernels.padded(width));
    float[] biases = schedule.values(Views.expand(schedule, bias, 1, width));
    return schedule.kernels.pack(
        new Weights(schedule.values(weights), biases, depth, width, schedule.isSparse(x)));
  }

  @Override
  void run(Frame frame) {
    matrix.multiply(frame.buffers[inputs[0]], frame.buffers[output], frame);
  }

  @Override
  void run(Frame[] frames, int count) {
    matrix.multiplyEach(frames, count, inputs[0], output);
  }
}
