package org.sb2jvm.engine;

import java.util.Arrays;

/** Rearranges tensors by making views, without moving their numbers. */
final class TensorViews {
  private TensorViews() {}

  static Tensor transpose(PlanBuilder builder, Tensor source, int... order) {
    int rank = source.requireRank(order.length).rank();
    int[] sourceStrides = Shapes.rowMajorStrides(source.shape);
    int[] shape = new int[rank];
    int[] strides = new int[rank];
    boolean[] taken = new boolean[rank];
    for (int i = 0; i < rank; i++) {
      int axis = Shapes.resolveNegativeIndex(order[i], rank);
      if (taken[axis]) {
        throw new UnsupportedModelException("it names axis " + axis + " twice");
      }
      taken[axis] = true;
      shape[i] = source.shape[axis];
      strides[i] = sourceStrides[axis];
    }
    return viewOfElements(source, shape, stridedOffsets(builder, shape, strides, 0));
  }

  /** Returns a view that repeats the source tensor to fill a shape that it can be broadcast to. */
  static Tensor broadcastTo(PlanBuilder builder, Tensor source, int... shape) {
    if (!Arrays.equals(Shapes.broadcast(source.shape, shape), shape)) {
      throw Shapes.shapeMismatchError(source.shape, shape);
    }
    if (Shapes.elementCount(shape) == source.size) {
      return source.reshape(shape);
    }
    int[] sourceStrides = Shapes.rowMajorStrides(source.shape);
    int[] strides = new int[shape.length];
    for (int i = 0; i < source.rank(); i++) {
      strides[shape.length - source.rank() + i] = source.shape[i] == 1 ? 0 : sourceStrides[i];
    }
    return viewOfElements(source, shape, stridedOffsets(builder, shape, strides, 0));
  }

  static Tensor slice(PlanBuilder builder, Tensor source, int axis, int start, int end) {
    int[] shape = Shapes.withDimension(source.shape, axis, end - start);
    int[] strides = Shapes.rowMajorStrides(source.shape);
    return viewOfElements(
        source, shape, stridedOffsets(builder, shape, strides, start * strides[axis]));
  }

  /**
   * Returns a view of the source tensor's entries at the given indices along an axis, as ONNX's
   * Gather does.
   */
  static Tensor gather(PlanBuilder builder, Tensor source, int axis, int[] indices) {
    int[] shape = Shapes.withDimension(source.shape, axis, indices.length);
    int[] strides = Shapes.rowMajorStrides(source.shape);
    int[] elements = stridedOffsets(builder, shape, Shapes.withDimension(strides, axis, 0), 0);
    for (int i = 0; i < elements.length; i++) {
      int index = indices[i / strides[axis] % indices.length];
      elements[i] += Shapes.resolveNegativeIndex(index, source.shape[axis]) * strides[axis];
    }
    return viewOfElements(source, shape, elements);
  }

  /**
   * Returns a view of {@code source} whose elements come in the order in which those of {@code
   * permutation} lie in memory.
   */
  static Tensor permuteToMemoryOrderOf(Tensor source, Tensor permutation) {
    if (permutation.positions == null) {
      return source;
    }
    return viewOfElements(source, source.shape, permutation.elementIndicesInBufferOrder());
  }

  /**
   * Returns the memory offset of each element of a strided view, in row-major order: {@code first +
   * sum(index * stride)}.
   */
  static int[] stridedOffsets(PlanBuilder builder, int[] shape, int[] strides, int first) {
    int size = Shapes.elementCount(shape);
    builder.budget.requireRoomForNumbers(size);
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

  /**
   * Returns a view of the source tensor's listed elements. It overwrites the list with those
   * elements' positions in the buffer.
   */
  private static Tensor viewOfElements(Tensor source, int[] shape, int[] elements) {
    boolean inOrder = true;
    for (int i = 0; i < elements.length; i++) {
      elements[i] = source.bufferPositionOf(elements[i]);
      inOrder &= elements[i] == i;
    }
    return new Tensor(source.slot, shape, inOrder ? null : elements);
  }
}
