package org.sb2jvm.engine;

import java.util.Arrays;
import java.util.List;

/** Checked arithmetic on tensor shapes. */
final class Shapes {
  static final int MAX_RANK = 16;
  static final int MAX_SIZE = 1 << 28;

  private Shapes() {}

  /** Returns the count of elements, refusing shapes that are empty or past the limits. */
  static int size(int... shape) {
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
  static int size(int[] shape, int from, int to) {
    return size(Arrays.copyOfRange(shape, from, to));
  }

  /** Returns the distance between neighbours along each dimension, in row-major order. */
  static int[] strides(int[] shape) {
    int[] strides = new int[shape.length];
    int stride = 1;
    for (int axis = shape.length - 1; axis >= 0; axis--) {
      strides[axis] = stride;
      stride *= shape[axis];
    }
    return strides;
  }

  /** Returns the integers from 0 up to, but not including, {@code count}. */
  static int[] range(int count) {
    return multiples(count, 1);
  }

  /** Returns the first {@code count} multiples of a step, starting at 0. */
  static int[] multiples(int count, int step) {
    int[] multiples = new int[count];
    for (int i = 0; i < count; i++) {
      multiples[i] = i * step;
    }
    return multiples;
  }

  /** Resolves an axis or index that may count from the end. */
  static int resolve(int index, int count) {
    if (index < -count || index >= count) {
      throw new UnsupportedModelException("axis or index " + index + " is not one of " + count);
    }
    return index < 0 ? index + count : index;
  }

  /** Returns the shape that NumPy's broadcasting gives the two. */
  static int[] broadcast(int[] a, int[] b) {
    int[] shape = (a.length >= b.length ? a : b).clone();
    int[] shorter = a.length >= b.length ? b : a;
    for (int i = 0; i < shorter.length; i++) {
      int axis = shape.length - shorter.length + i;
      if (shape[axis] == 1) {
        shape[axis] = shorter[i];
      } else if (shorter[i] != 1 && shorter[i] != shape[axis]) {
        throw mismatch(a, b);
      }
    }
    return shape;
  }

  static int[] with(int[] shape, int axis, int dimension) {
    int[] changed = shape.clone();
    changed[axis] = dimension;
    return changed;
  }

  /** Replaces the dimensions from {@code from} up to {@code to} by others. */
  static int[] splice(int[] shape, int from, int to, int... others) {
    int[] result = Arrays.copyOf(shape, shape.length - (to - from) + others.length);
    System.arraycopy(others, 0, result, from, others.length);
    System.arraycopy(shape, to, result, from + others.length, shape.length - to);
    return result;
  }

  static UnsupportedModelException mismatch(int[] a, int[] b) {
    return new UnsupportedModelException(
        "shapes " + Arrays.toString(a) + " and " + Arrays.toString(b) + " do not fit");
  }

  static int saturate(long value) {
    return (int) Math.max(Integer.MIN_VALUE, Math.min(Integer.MAX_VALUE, value));
  }

  static int[] saturate(List<Long> values) {
    int[] result = new int[values.size()];
    for (int i = 0; i < result.length; i++) {
      result[i] = saturate(values.get(i));
    }
    return result;
  }
}
