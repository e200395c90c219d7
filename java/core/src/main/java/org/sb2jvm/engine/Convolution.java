package org.sb2jvm.engine;

import java.util.Arrays;

/**
 * Multiplies many rows, read in place, by the same weights: an image's patches, or the rows of a
 * dense layer over entities. Images come out with channels last, and stay so until that matters.
 */
final class Convolution extends Step {
  private final Matrix matrix;
  private final int[] starts;
  private final int[] offsets;

  private Convolution(Tensor output, Tensor x, int[] starts, int[] offsets, Matrix matrix) {
    super(output, x);
    this.matrix = matrix;
    this.starts = starts;
    this.offsets = offsets;
  }

  /** Plans {@link Matrix#multiplyRows}. */
  static Tensor overRows(
      Schedule schedule, Tensor x, int[] starts, int[] offsets, Matrix matrix, int... shape) {
    Tensor result = schedule.allocate(shape, Matrix.SPARE);
    schedule.add(new Convolution(result, x, starts, offsets, matrix));
    return result;
  }

  static Tensor plan(Planner planner, Node node) {
    node.expect(2, 3, "auto_pad", "dilations", "group", "kernel_shape", "pads", "strides");
    Schedule schedule = planner.schedule;
    Tensor image = planner.input(node, 0).ofRank(4);
    Tensor kernel = planner.input(node, 1).ofRank(4);
    Tensor bias = node.has(2) ? planner.input(node, 2) : schedule.absent(1);
    Window window = new Window(node, image, kernel.shape[2], kernel.shape[3]);
    int groups = node.integer("group", 1);
    if ((long) kernel.shape[1] * groups != image.shape[1]
        || kernel.shape[0] % groups != 0
        || !Arrays.equals(window.size, Arrays.copyOfRange(kernel.shape, 2, 4))) {
      throw Shapes.mismatch(image.shape, kernel.shape);
    }
    Tensor biases = Views.expand(schedule, bias, kernel.shape[0]);
    Tensor[] parts = new Tensor[groups];
    for (int group = 0; group < groups; group++) {
      parts[group] =
          convolve(
              schedule,
              share(schedule, image, 1, group, groups),
              share(schedule, kernel, 0, group, groups),
              share(schedule, biases, 0, group, groups),
              window);
    }
    return Views.transpose(schedule, Copy.concat(schedule, 3, parts), 0, 3, 1, 2);
  }

  private static Tensor share(Schedule schedule, Tensor whole, int axis, int group, int groups) {
    int each = whole.shape[axis] / groups;
    return groups == 1
        ? whole
        : Views.slice(schedule, whole, axis, group * each, (group + 1) * each);
  }

  /** Takes an NCHW image and gives an NHWC one. */
  private static Tensor convolve(
      Schedule schedule, Tensor image, Tensor kernel, Tensor bias, Window window) {
    Tensor source = image;
    int[] strides = Shapes.strides(image.shape);
    if (image.positions != null || !Arrays.equals(window.pads, new int[4])) {
      source = Views.transpose(schedule, image, 0, 2, 3, 1);
      source = pad(schedule, source, 2, window.pads[1], window.pads[3]);
      source = Copy.inOrder(schedule, pad(schedule, source, 1, window.pads[0], window.pads[2]));
      int[] last = Shapes.strides(source.shape);
      strides = new int[] {last[0], last[3], last[1], last[2]};
    }
    int[] places = {image.shape[0], window.places[0], window.places[1]};
    int[] between = {strides[0], strides[2] * window.strides[0], strides[3] * window.strides[1]};
    int[] patch = {window.size[0], window.size[1], image.shape[1]};
    int[] within = {strides[2] * window.dilations[0], strides[3] * window.dilations[1], strides[1]};
    int[] starts = Views.offsets(schedule, places, between, 0);
    int[] offsets = Views.offsets(schedule, patch, within, 0);
    int filters = kernel.shape[0];
    Tensor weights = Views.transpose(schedule, kernel, 2, 3, 1, 0).reshape(offsets.length, filters);
    Matrix matrix = Dense.pack(schedule, image, starts.length, weights, bias);
    return overRows(
        schedule, source, starts, offsets, matrix, Shapes.splice(places, 3, 3, filters));
  }

  private static Tensor pad(Schedule schedule, Tensor image, int axis, int before, int after) {
    Tensor[] parts = new Tensor[3];
    int count = 0;
    if (before > 0) {
      parts[count++] = schedule.absent(Shapes.with(image.shape, axis, before));
    }
    parts[count++] = image;
    if (after > 0) {
      parts[count++] = schedule.absent(Shapes.with(image.shape, axis, after));
    }
    return Copy.concat(schedule, axis, Arrays.copyOf(parts, count));
  }

  @Override
  void run(Frame frame) {
    matrix.multiplyRows(frame.buffers[inputs[0]], starts, offsets, frame.buffers[output], frame);
  }
}
