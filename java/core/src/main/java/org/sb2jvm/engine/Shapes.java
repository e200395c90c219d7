package org.sb2jvm.engine;

import java.util.Arrays;
import java.util.List;

/**
 * Does arithmetic on tensor shapes, and refuses shapes that do not fit together or pass the
 * engine's limits.
 */
final class Shapes {
  static final int MAX_RANK = 16;
  static final int MAX_SIZE = 1 << 28;

  private Shapes() {}

  /**
   * Returns how many elements a shape has, and throws if it has no elements or passes the engine's
   * limits.
   */
  static int elementCount(int... shape) {
    if (shape.length > MAX_RANK) {
      throw new UnsupportedModelException(
          "a tensor has " + shape.length + " dimensions; the limit is " + MAX_RANK);
    }
    long size = 1;
    for (int dimension : shape) {
      size *= dimension;
      if (size < 1 || size > MAX_SIZE) {
        throw new UnsupportedModelException(
            "shape " + Arrays.toString(shape) + " must hold 1 to " + MAX_SIZE + " numbers");
      }
    }
    return (int) size;
  }

  /** Returns the count of elements in the dimensions from {@code from} up to {@code to}. */
  static int elementCount(int[] shape, int from, int to) {
    return elementCount(Arrays.copyOfRange(shape, from, to));
  }

  /**
   * Returns a shape's strides in row-major order: the distance in memory between neighbours along
   * each dimension.
   */
  static int[] rowMajorStrides(int[] shape) {
    int[] strides = new int[shape.length];
    int stride = 1;
    for (int axis = shape.length - 1; axis >= 0; axis--) {
      strides[axis] = stride;
      stride *= shape[axis];
    }
    return strides;
  }

  /** Returns the integers from 0 up to, but not including, {@code count}. */
  static int[] indicesBelow(int count) {
    return multiplesOfStep(count, 1);
  }

  /** Returns the first {@code count} multiples of a step, starting at 0. */
  static int[] multiplesOfStep(int count, int step) {
    int[] multiples = new int[count];
    for (int i = 0; i < count; i++) {
      multiples[i] = i * step;
    }
    return multiples;
  }

  /**
   * Turns an axis or index that may count from the end, as in NumPy, into one from 0. It throws if
   * the index is out of range.
   */
  static int resolveNegativeIndex(int index, int count) {
    if (index < -count || index >= count) {
      throw new UnsupportedModelException("axis or index " + index + " is not one of " + count);
    }
    return index < 0 ? index + count : index;
  }

  /** Returns the shape that results from broadcasting two shapes together, as in NumPy. */
  static int[] broadcast(int[] a, int[] b) {
    int[] shape = (a.length >= b.length ? a : b).clone();
    int[] shorter = a.length >= b.length ? b : a;
    for (int i = 0; i < shorter.length; i++) {
      int axis = shape.length - shorter.length + i;
      if (shape[axis] == 1) {
        shape[axis] = shorter[i];
      } else if (shorter[i] != 1 && shorter[i] != shape[axis]) {
        throw shapeMismatchError(a, b);
      }
    }
    return shape;
  }

  static int[] withDimension(int[] shape, int axis, int dimension) {
    int[] changed = shape.clone();
    changed[axis] = dimension;
    return changed;
  }

  /**
   * Returns a copy of a shape in which {@code others} replace the dimensions from {@code from} up
   * to {@code to}.
   */
  static int[] replaceDimensions(int[] shape, int from, int to, int... others) {
    int[] result = Arrays.copyOf(shape, shape.length - (to - from) + others.length);
    System.arraycopy(others, 0, result, from, others.length);
    System.arraycopy(shape, to, result, from + others.length, shape.length - to);
    return result;
  }

  static UnsupportedModelException shapeMismatchError(int[] a, int[] b) {
    return new UnsupportedModelException(
        "shapes " + Arrays.toString(a) + " and " + Arrays.toString(b) + " do not fit");
  }

  static int clampToInt(long value) {
    return (int) Math.max(Integer.MIN_VALUE, Math.min(Integer.MAX_VALUE, value));
  }

  static int[] clampToInt(List<Long> values) {
    int[] result = new int[values.size()];
    for (int i = 0; i < result.length; i++) {
      result[i] = clampToInt(values.get(i));
    }
    return result;
  }
}
