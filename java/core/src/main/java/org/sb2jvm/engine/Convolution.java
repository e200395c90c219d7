package org.sb2jvm.engine;

import java.util.Arrays;

/**
 * Plans Conv as a product whose rows are the image's patches. Images come out with channels last,
 * and stay so until an operator needs another order.
 */
final class Convolution {
  private Convolution() {}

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
    // An image that lies in NCHW order and needs no padding is read as it is.
    boolean planar = image.positions == null && Arrays.equals(window.pads, new int[4]);
    int[] order = planar ? new int[] {0, 1, 2, 3} : new int[] {0, 2, 3, 1};
    int down = planar ? 2 : 1;
    int across = down + 1;
    Tensor source = Views.transpose(schedule, image, order);
    source = pad(schedule, source, across, window.pads[1], window.pads[3]);
    source = Copy.inOrder(schedule, pad(schedule, source, down, window.pads[0], window.pads[2]));
    if (schedule.isSparse(image)) {
      schedule.markSparse(source);
    }
    Tensor filters = Views.transpose(schedule, kernel, order[1], order[2], order[3], 0);

    int[] strides = Shapes.strides(source.shape);
    int[] places = {image.shape[0], window.places[0], window.places[1]};
    int[] steps = {
      strides[0], strides[down] * window.strides[0], strides[across] * window.strides[1]
    };
    strides[down] *= window.dilations[0];
    strides[across] *= window.dilations[1];
    int[] patch = Arrays.copyOf(filters.shape, 3);
    Rows patches =
        patches(
            schedule,
            Views.offsets(schedule, places, steps, 0),
            patch,
            Arrays.copyOfRange(strides, 1, 4));
    Tensor weights = filters.reshape(Shapes.size(patch), kernel.shape[0]);
    return Product.plan(schedule, source, patches, weights, bias)
        .reshape(Shapes.splice(places, 3, 3, kernel.shape[0]));
  }

  /** Joins as many of a patch's last dimensions as are contiguous into one run. */
  private static Rows patches(Schedule schedule, int[] starts, int[] shape, int[] strides) {
    int runLength = 1;
    int rank = shape.length;
    while (rank > 0 && (strides[rank - 1] == runLength || shape[rank - 1] == 1)) {
      runLength *= shape[--rank];
    }
    return new Rows(
        starts, Views.offsets(schedule, Arrays.copyOf(shape, rank), strides, 0), runLength);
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
}
