package org.sb2jvm.engine;

import java.util.Arrays;

/**
 * Runs ONNX's MaxPool and AveragePool. Each line of the result combines whole lines of the image,
 * first down and then across, in loops that the JIT vectorises. An image whose channels come first
 * counts as many images of one channel.
 */
final class PoolingStep extends PlanStep {
  private final SlidingWindow window;
  private final boolean average;
  private final boolean countPads;
  private final int images;
  private final int height;
  private final int width;
  private final int channels;

  private PoolingStep(Tensor output, Tensor x, SlidingWindow window, OnnxNode node) {
    super(output, x);
    this.window = window;
    this.average = node.operator.equals("AveragePool");
    this.countPads = node.intAttribute("count_include_pad", 0) != 0;
    this.images = x.shape[0];
    this.height = x.shape[1];
    this.width = x.shape[2];
    this.channels = x.shape[3];
  }

  static Tensor planPooling(GraphPlanner planner, OnnxNode node) {
    node.requireInputCountAndKnownAttributes(
        1,
        1,
        "auto_pad",
        "ceil_mode",
        "count_include_pad",
        "dilations",
        "kernel_shape",
        "pads",
        "storage_order",
        "strides");
    node.requireDefaultAttribute("ceil_mode", 0);
    PlanBuilder builder = planner.builder;
    Tensor image = planner.floatInput(node, 0).requireRank(4);
    SlidingWindow window = new SlidingWindow(node, image, 0, 0);
    if (!Arrays.equals(window.dilations, new int[] {1, 1})) {
      throw node.unsupportedAttributeError("dilations");
    }
    for (int side = 0; side < window.pads.length; side++) {
      if (window.pads[side] >= window.size[side % 2]) {
        throw node.unsupportedAttributeError("pads");
      }
    }
    int[] shape = image.shape;
    boolean planar = image.positions == null;
    Tensor source =
        planar
            ? image.reshape(shape[0] * shape[1], shape[2], shape[3], 1)
            : CopyStep.toRowMajor(builder, TensorViews.transpose(builder, image, 0, 2, 3, 1));
    Tensor result =
        builder.allocateTensor(Shapes.replaceDimensions(source.shape, 1, 3, window.places));
    builder.budget.chargeOperations(result.size, Shapes.elementCount(window.size));
    builder.budget.requireRoomForNumbers(
        ((long) shape[3] + window.pads[1] + window.pads[3]) * source.shape[3]);
    builder.addOrConstantFoldStep(new PoolingStep(result, source, window, node));
    if (builder.isSparse(image)) {
      builder.markSparse(result);
    }
    return planar
        ? result.reshape(Shapes.replaceDimensions(shape, 2, 4, window.places))
        : TensorViews.transpose(builder, result, 0, 3, 1, 2);
  }

  @Override
  void run(PlanMemory memory) {
    float[] x = memory.buffers[inputs[0]];
    float[] out = memory.buffers[output];
    int length = (window.pads[1] + width + window.pads[3]) * channels;
    float[][] lines = memory.scratch.separateArrays(3, length);
    int target = 0;
    for (int image = 0; image < images; image++) {
      for (int down = 0; down < window.places[0]; down++) {
        int top = down * window.strides[0] - window.pads[0];
        int first = Math.max(top, 0);
        int count = Math.min(top + window.size[0], height) - first;
        poolVertically(x, image * height + first, count, lines[0], lines[1], length);
        poolHorizontally(lines[0], lines[1], lines[2], length);
        copyStridedResults(lines[2], count, out, target);
        target += window.places[1] * channels;
      }
    }
  }

  /**
   * Pools {@code count} lines of the image into one line, by their sum or maximum, and pads that
   * line on both sides.
   */
  private void poolVertically(
      float[] x, int first, int count, float[] down, float[] spare, int length) {
    int size = width * channels;
    int left = window.pads[1] * channels;
    System.arraycopy(x, first * size, down, left, size);
    for (int line = first + 1; line < first + count; line++) {
      System.arraycopy(x, line * size, spare, left, size);
      accumulateSumOrMax(down, spare, left + size);
    }
    float neutral = average ? 0 : Float.NEGATIVE_INFINITY;
    Arrays.fill(down, 0, left, neutral);
    Arrays.fill(down, left + size, length, neutral);
  }

  /**
   * Pools a line horizontally, by sum or maximum, for the window that starts at each of its pixels,
   * whatever the stride.
   */
  private void poolHorizontally(float[] down, float[] spare, float[] across, int length) {
    int size = length - (window.size[1] - 1) * channels;
    System.arraycopy(down, 0, across, 0, size);
    for (int pixel = 1; pixel < window.size[1]; pixel++) {
      System.arraycopy(down, pixel * channels, spare, 0, size);
      accumulateSumOrMax(across, spare, size);
    }
  }

  private void accumulateSumOrMax(float[] held, float[] next, int size) {
    if (average) {
      for (int i = 0; i < size; i++) {
        held[i] += next[i];
      }
    } else {
      for (int i = 0; i < size; i++) {
        held[i] = Math.max(held[i], next[i]);
      }
    }
  }

  /**
   * Copies the pooled values at the positions that the stride visits to the output, and turns sums
   * into averages. Each window covers {@code lines} lines of the image.
   */
  private void copyStridedResults(float[] across, int lines, float[] out, int target) {
    for (int place = 0; place < window.places[1]; place++) {
      int start = place * window.strides[1];
      int at = target + place * channels;
      if (channels == 1) {
        out[at] = across[start];
      } else {
        System.arraycopy(across, start * channels, out, at, channels);
      }
      if (average) {
        int left = start - window.pads[1];
        int pixels = lines * (Math.min(left + window.size[1], width) - Math.max(left, 0));
        for (int i = at; i < at + channels; i++) {
          out[i] /= countPads ? window.size[0] * window.size[1] : pixels;
        }
      }
    }
  }
}
