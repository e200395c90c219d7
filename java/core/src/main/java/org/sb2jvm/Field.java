package org.sb2jvm;

import java.util.Arrays;
import java.util.Locale;
import java.util.Objects;

/** One leaf of a Dict or Tuple space, or the whole of any other space. It is immutable. */
public final class Field {
  /** The Gym space that a field came from. All but {@link #BOX} hold only whole numbers. */
  public enum Kind {
    /** Real numbers, row-major, in the environment's own layout. */
    BOX,
    /** One number: the value. */
    DISCRETE,
    /** One number for each entry. */
    MULTI_DISCRETE,
    /** 0 or 1 for each entry. */
    MULTI_BINARY
  }

  /** The field's place in its space's list. */
  final int index;

  private final String name;
  private final Kind kind;
  private final int offset;
  private final int size;
  private final int[] shape;
  private final float[] low;
  private final float[] high;

  /** Reads a field that must start at {@code offset} and hold at most {@code room} numbers. */
  Field(Keys keys, int index, int offset, int room) {
    if (keys.count("offset") != offset) {
      throw keys.invalid("offset", "the end of the field before it, " + offset);
    }
    this.index = index;
    this.offset = offset;
    name = keys.text("name");
    kind = readKind(keys);
    String[] dimensions = keys.list("shape");
    shape = new int[dimensions.length];
    long product = 1;
    for (int i = 0; i < shape.length; i++) {
      shape[i] = keys.count("shape", dimensions[i]);
      product = Math.min(product * shape[i], Integer.MAX_VALUE);
    }
    if (product > room) {
      throw keys.invalid("shape", "at most " + room + " numbers");
    }
    size = (int) product;
    low = readBounds(keys, "low", size);
    high = readBounds(keys, "high", size);
  }

  private static Kind readKind(Keys keys) {
    for (Kind kind : Kind.values()) {
      if (kind.name().equalsIgnoreCase(keys.text("kind"))) {
        return kind;
      }
    }
    throw keys.invalid("kind", "box, discrete, multi_discrete or multi_binary");
  }

  private static float[] readBounds(Keys keys, String key, int size) {
    float[] bounds = keys.numbers(key);
    if (bounds.length != 1 && bounds.length != size) {
      throw keys.invalid(key, "1 or " + size + " numbers");
    }
    return bounds;
  }

  /** Returns the Dict keys and Tuple positions, joined by dots; empty for a plain space. */
  public String name() {
    return name;
  }

  /** Returns what the numbers are. */
  public Kind kind() {
    return kind;
  }

  /** Returns the index of the first number in the flat array. */
  public int offset() {
    return offset;
  }

  /** Returns how many numbers the field takes in the flat array. */
  public int size() {
    return size;
  }

  /** Returns a copy of the dimensions; empty for a single number. */
  public int[] shape() {
    return shape.clone();
  }

  /** Returns the inclusive lower bound of an entry, counted from the field's start. */
  public float low(int entry) {
    return bound(low, entry);
  }

  /** Returns the inclusive upper bound of an entry, counted from the field's start. */
  public float high(int entry) {
    return bound(high, entry);
  }

  private float bound(float[] bounds, int entry) {
    if (entry < 0 || entry >= size) {
      throw new IndexOutOfBoundsException("Entry " + entry + " of a field of size " + size);
    }
    return bounds[bounds.length == 1 ? 0 : entry];
  }

  /** Returns whether the other has the same name, kind, place, shape and bounds. */
  @Override
  public boolean equals(Object other) {
    if (other == this) {
      return true;
    }
    if (!(other instanceof Field)) {
      return false;
    }
    Field that = (Field) other;
    boolean same =
        name.equals(that.name)
            && kind == that.kind
            && offset == that.offset
            && Arrays.equals(shape, that.shape);
    for (int i = 0; same && i < size; i++) {
      same = low(i) == that.low(i) && high(i) == that.high(i);
    }
    return same;
  }

  @Override
  public int hashCode() {
    return Objects.hash(name, kind, offset, size);
  }

  @Override
  public String toString() {
    return String.format(
        Locale.ROOT,
        "%s%s%s at %d, from %s to %s",
        name.isEmpty() ? "" : name + ": ",
        kind,
        Arrays.toString(shape),
        offset,
        Arrays.toString(low),
        Arrays.toString(high));
  }
}
