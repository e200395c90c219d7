package org.sb2jvm.engine;

/**
 * A value during planning: a shape over a buffer.
 *
 * <p>Layout operators only make new views of a buffer. Numbers move when a step needs them in
 * row-major order, so transposes that cancel out cost nothing.
 */
final class Tensor {
  final int slot;
  final int[] shape;
  final int size;

  /**
   * This gives each element's position in the buffer. It is null if the elements lie in order from
   * the buffer's start.
   */
  final int[] positions;

  Tensor(int slot, int[] shape, int[] positions) {
    this.slot = slot;
    this.shape = shape;
    this.size = Shapes.size(shape);
    this.positions = positions;
  }

  int rank() {
    return shape.length;
  }

  int position(int element) {
    return positions == null ? element : positions[element];
  }

  /**
   * Tells whether the elements are just the buffer's first {@code size} numbers, as after a
   * transpose. An elementwise step can then run on the buffer as it is.
   */
  boolean isPermutation() {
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
   * Returns the element at each position of the buffer, for a {@link #isPermutation permutation}.
   */
  int[] elementsByPosition() {
    int[] elements = new int[size];
    for (int element = 0; element < size; element++) {
      elements[position(element)] = element;
    }
    return elements;
  }

  /** Views the result of an elementwise step in the order of that step's input. */
  Tensor arrangedLike(Tensor input) {
    return new Tensor(slot, shape, input.positions);
  }

  Tensor reshape(int... newShape) {
    if (Shapes.size(newShape) != size) {
      throw Shapes.mismatch(shape, newShape);
    }
    return new Tensor(slot, newShape, positions);
  }

  /** Refuses a tensor of any other rank. */
  Tensor ofRank(int rank) {
    if (rank() != rank) {
      throw new UnsupportedModelException("an input has " + rank() + " dimensions, not " + rank);
    }
    return this;
  }
}
