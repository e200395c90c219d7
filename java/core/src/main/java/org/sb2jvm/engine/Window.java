package org.sb2jvm.engine;

/** How a convolution or pool slides over an NCHW image. Axis 0 is down and axis 1 is across. */
final class Window {
  final int[] size;
  final int[] strides;
  final int[] dilations;

  /** Top, left, bottom, right. */
  final int[] pads;

  /** The count of places along each axis. */
  final int[] places = new int[2];

  Window(Node node, Tensor image, int... size) {
    node.expectDefault("auto_pad", "NOTSET");
    this.size = checked(node, "kernel_shape", 1, size);
    this.strides = checked(node, "strides", 1, 1, 1);
    this.dilations = checked(node, "dilations", 1, 1, 1);
    this.pads = checked(node, "pads", 0, 0, 0, 0, 0);
    for (int axis = 0; axis < 2; axis++) {
      long padded = (long) image.shape[2 + axis] + pads[axis] + pads[2 + axis];
      long reach = (long) (this.size[axis] - 1) * dilations[axis] + 1;
      if (reach > padded) {
        throw Shapes.mismatch(image.shape, this.size);
      }
      places[axis] = (int) ((padded - reach) / strides[axis] + 1);
    }
  }

  private static int[] checked(Node node, String name, int least, int... standard) {
    int[] values = node.integers(name, standard);
    boolean valid = values.length == standard.length;
    for (int value : values) {
      valid &= value >= least && value <= Shapes.MAX_SIZE;
    }
    if (!valid) {
      throw node.unsupported(name);
    }
    return values;
  }
}
