package org.sb2jvm.engine;

/**
 * Describes a tensor during planning, as a shape and a view of a buffer.
 *
 * <p>Layout operators only make new views of a buffer. Numbers move when a step needs them in
 * row-major order, so transposes that cancel out cost nothing.
 */
final class Tensor {
  final int slot;
  final int[] shape;
  final int size;

  /**
   * This gives the position in the buffer of each of the tensor's elements. It is null if the
   * elements lie in order from the buffer's start.
   */
  final int[] positions;

  Tensor(int slot, int[] shape, int[] positions) {
    this.slot = slot;
    this.shape = shape;
    this.size = Shapes.elementCount(shape);
    this.positions = positions;
  }

  int rank() {
    return shape.length;
  }

  int bufferPositionOf(int element) {
    return positions == null ? element : positions[element];
  }

  /**
   * Returns whether the tensor's elements are exactly the buffer's first {@code size} numbers in
   * some order, as after a transpose. An elementwise step can then run on the buffer as it is.
   */
  boolean isPermutationOfBuffer() {
    if (positions == null) {
      return true;
    }
    boolean[] taken = new boolean[size];
    for (int position : positions) {
      if (position >= size || taken[position]) {
        return false;
      }
      taken[position] = true;
    }
    return true;
  }

  /**
   * Returns, for each position in the buffer, the row-major index of the element that lies there.
   * The tensor must be a {@linkplain #isPermutationOfBuffer permutation of its buffer}.
   */
  int[] elementIndicesInBufferOrder() {
    int[] elements = new int[size];
    for (int element = 0; element < size; element++) {
      elements[bufferPositionOf(element)] = element;
    }
    return elements;
  }

  /**
   * Returns a view of this tensor with the memory order of {@code input}, as the result of an
   * elementwise step on that input has.
   */
  Tensor withMemoryOrderOf(Tensor input) {
    return new Tensor(slot, shape, input.positions);
  }

  Tensor reshape(int... newShape) {
    if (Shapes.elementCount(newShape) != size) {
      throw Shapes.shapeMismatchError(shape, newShape);
    }
    return new Tensor(slot, newShape, positions);
  }

  /** Returns this tensor, or throws if it does not have the given number of dimensions. */
  Tensor requireRank(int rank) {
    if (rank() != rank) {
      throw new UnsupportedModelException("an input has " + rank() + " dimensions, not " + rank);
    }
    return this;
  }
}
