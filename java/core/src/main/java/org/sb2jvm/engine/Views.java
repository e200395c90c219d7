package org.sb2jvm.engine;

import java.util.Arrays;

/** Rearranges tensors without moving their numbers. */
final class Views {
  private Views() {}

  static Tensor transpose(Schedule schedule, Tensor source, int... order) {
    int rank = source.ofRank(order.length).rank();
    int[] sourceStrides = Shapes.strides(source.shape);
    int[] shape = new int[rank];
    int[] strides = new int[rank];
    boolean[] taken = new boolean[rank];
    for (int i = 0; i < rank; i++) {
      int axis = Shapes.resolve(order[i], rank);
      if (taken[axis]) {
        throw new UnsupportedModelException("it names axis " + axis + " twice");
      }
      taken[axis] = true;
      shape[i] = source.shape[axis];
      strides[i] = sourceStrides[axis];
    }
    return select(source, shape, offsets(schedule, shape, strides, 0));
  }

  /** Repeats the source to fill a shape that it can be broadcast to. */
  static Tensor expand(Schedule schedule, Tensor source, int... shape) {
    if (!Arrays.equals(Shapes.broadcast(source.shape, shape), shape)) {
      throw Shapes.mismatch(source.shape, shape);
    }
    if (Shapes.size(shape) == source.size) {
      return source.reshape(shape);
    }
    int[] sourceStrides = Shapes.strides(source.shape);
    int[] strides = new int[shape.length];
    for (int i = 0; i < source.rank(); i++) {
      strides[shape.length - source.rank() + i] = source.shape[i] == 1 ? 0 : sourceStrides[i];
    }
    return select(source, shape, offsets(schedule, shape, strides, 0));
  }

  static Tensor slice(Schedule schedule, Tensor source, int axis, int start, int end) {
    int[] shape = Shapes.with(source.shape, axis, end - start);
    int[] strides = Shapes.strides(source.shape);
    return select(source, shape, offsets(schedule, shape, strides, start * strides[axis]));
  }

  /** Takes the given indices along an axis. */
  static Tensor gather(Schedule schedule, Tensor source, int axis, int[] indices) {
    int[] shape = Shapes.with(source.shape, axis, indices.length);
    int[] strides = Shapes.strides(source.shape);
    int[] elements = offsets(schedule, shape, Shapes.with(strides, axis, 0), 0);
    for (int i = 0; i < elements.length; i++) {
      int index = indices[i / strides[axis] % indices.length];
      elements[i] += Shapes.resolve(index, source.shape[axis]) * strides[axis];
    }
    return select(source, shape, elements);
  }

  /**
   * Returns a view of {@code source} whose elements come in the order in which those of {@code
   * permutation} lie in memory.
   */
  static Tensor inBufferOrder(Tensor source, Tensor permutation) {
    if (permutation.positions == null) {
      return source;
    }
    return select(source, source.shape, permutation.elementsByPosition());
  }

  /** Lists {@code first + sum(index * stride)} for each index of a shape, in row-major order. */
  static int[] offsets(Schedule schedule, int[] shape, int[] strides, int first) {
    int size = Shapes.size(shape);
    schedule.budget.expect(size);
    int[] offsets = new int[size];
    offsets[0] = first;
    int filled = 1;
    for (int axis = shape.length - 1; axis >= 0; axis--) {
      int block = filled;
      for (; filled < block * shape[axis]; filled++) {
        offsets[filled] = offsets[filled - block] + strides[axis];
      }
    }
    return offsets;
  }

  /** Makes a view of the listed elements, turning the list into their positions. */
  private static Tensor select(Tensor source, int[] shape, int[] elements) {
    boolean inOrder = true;
    for (int i = 0; i < elements.length; i++) {
      elements[i] = source.position(elements[i]);
      inOrder &= elements[i] == i;
    }
    return new Tensor(source.slot, shape, inOrder ? null : elements);
  }
}
