package org.sb2jvm;

import java.util.Arrays;
import java.util.Locale;
import java.util.Objects;

/**
 * Describes one leaf of a Dict or Tuple space, or the whole of any other space. It is immutable.
 */
public final class Field {
  /**
   * Names the kind of Gym space that a field came from. All kinds but {@link #BOX} hold only whole
   * numbers.
   */
  public enum Kind {
    /** A Box field holds real numbers, row-major, in the environment's own layout. */
    BOX,
    /** A Discrete field holds one number, which is the chosen value. */
    DISCRETE,
    /** A MultiDiscrete field holds one whole number for each entry. */
    MULTI_DISCRETE,
    /** A MultiBinary field holds 0 or 1 for each entry. */
    MULTI_BINARY
  }

  /**
   * A discrete value must be below this magnitude, from which a float no longer tells all whole
   * numbers apart.
   */
  private static final int DISCRETE_MAGNITUDE_LIMIT = 1 << 24;

  /** This is the field's position in the list of its space's fields. */
  final int index;

  private final String name;
  private final Kind kind;
  private final String dtype;
  private final int offset;
  private final int size;
  private final int[] shape;
  private final float[] low;
  private final float[] high;

  /**
   * Reads a field from an export's metadata. The field must start at {@code offset} in the flat
   * array, and hold at most {@code room} numbers.
   */
  Field(MetadataReader keys, int index, int offset, int room) {
    if (keys.readNonNegativeInt("offset") != offset) {
      throw keys.invalidValueError("offset", "the end of the field before it, " + offset);
    }
    this.index = index;
    this.offset = offset;
    name = keys.readText("name");
    kind = readKind(keys);
    dtype = null;
    String[] dimensions = keys.readList("shape");
    shape = new int[dimensions.length];
    long product = 1;
    for (int i = 0; i < shape.length; i++) {
      shape[i] = keys.readNonNegativeInt("shape", dimensions[i]);
      product = Math.min(product * shape[i], Integer.MAX_VALUE);
    }
    if (product > room) {
      throw keys.invalidValueError("shape", "at most " + room + " numbers");
    }
    size = (int) product;
    low = readBounds(keys, "low", size);
    high = readBounds(keys, "high", size);
  }

  /**
   * Creates the only field of a space that is no Dict or Tuple. Each bound has one number, or one
   * for each entry.
   */
  Field(Kind kind, String dtype, int[] shape, float[] low, float[] high) {
    long product = 1;
    for (int dimension : shape) {
      product *= dimension;
      if (dimension < 1 || product > Integer.MAX_VALUE) {
        throw new IllegalArgumentException(
            "The shape " + Arrays.toString(shape) + " must have from 1 to 2^31 - 1 entries");
      }
    }
    index = 0;
    offset = 0;
    name = "";
    size = (int) product;
    this.kind = kind;
    this.dtype = dtype;
    this.shape = shape.clone();
    this.low = low;
    this.high = high;
    requireValidBounds();
  }

  /**
   * Copies a subspace's field into a Dict or Tuple space, and prefixes its name with the subspace's
   * key.
   */
  Field(Field part, String key, int index, int offset) {
    this.index = index;
    this.offset = offset;
    name = part.name.isEmpty() ? key : key + "." + part.name;
    kind = part.kind;
    dtype = part.dtype;
    size = part.size;
    shape = part.shape;
    low = part.low;
    high = part.high;
  }

  private void requireValidBounds() {
    for (float[] bounds : new float[][] {low, high}) {
      if (bounds.length != 1 && bounds.length != size) {
        throw new IllegalArgumentException(
            "A bound has " + bounds.length + " numbers, expected 1 or " + size);
      }
    }
    for (int i = 0; i < size; i++) {
      if (!(low(i) <= high(i))) {
        throw new IllegalArgumentException(
            "Entry " + i + " ranges from " + low(i) + " to " + high(i) + ", which holds no value");
      }
      if (kind != Kind.BOX && Math.max(-low(i), high(i)) >= DISCRETE_MAGNITUDE_LIMIT) {
        throw new IllegalArgumentException(
            "A choice travels as a float, so its magnitude must be below "
                + DISCRETE_MAGNITUDE_LIMIT);
      }
    }
  }

  private static Kind readKind(MetadataReader keys) {
    for (Kind kind : Kind.values()) {
      if (kind.name().equalsIgnoreCase(keys.readText("kind"))) {
        return kind;
      }
    }
    throw keys.invalidValueError("kind", "box, discrete, multi_discrete or multi_binary");
  }

  private static float[] readBounds(MetadataReader keys, String key, int size) {
    float[] bounds = keys.readFloats(key);
    if (bounds.length != 1 && bounds.length != size) {
      throw keys.invalidValueError(key, "1 or " + size + " numbers");
    }
    return bounds;
  }

  /**
   * Returns the field's name: its Dict keys and Tuple positions, joined by dots. The name is empty
   * if the space is no Dict or Tuple.
   */
  public String name() {
    return name;
  }

  /** Returns the kind of Gym space that the field came from, such as Box or Discrete. */
  public Kind kind() {
    return kind;
  }

  /**
   * Returns the NumPy type in which Python gets the numbers, such as {@code float32}. It is null
   * for a field of a loaded policy, since an export does not store it.
   */
  public String dtype() {
    return dtype;
  }

  /** Returns the index of the field's first number in the flat observation or action. */
  public int offset() {
    return offset;
  }

  /** Returns how many numbers the field takes in the flat array. */
  public int size() {
    return size;
  }

  /** Returns a copy of the field's shape, which is empty for a single number. */
  public int[] shape() {
    return shape.clone();
  }

  /** Returns the inclusive lower bound of an entry, counted from the field's start. */
  public float low(int entry) {
    return boundOfEntry(low, entry);
  }

  /** Returns the inclusive upper bound of an entry, counted from the field's start. */
  public float high(int entry) {
    return boundOfEntry(high, entry);
  }

  private float boundOfEntry(float[] bounds, int entry) {
    if (entry < 0 || entry >= size) {
      throw new IndexOutOfBoundsException("Entry " + entry + " of a field of size " + size);
    }
    return bounds[bounds.length == 1 ? 0 : entry];
  }

  /** Returns whether the other field has the same name, kind, offset, shape and bounds. */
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
