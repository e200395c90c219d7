package org.sb2jvm;

import java.util.BitSet;
import java.util.List;

/**
 * Lays out a Dict or Tuple observation field by field, so that the caller needs no offsets.
 *
 * <pre>{@code
 * double[] observation =
 *     space.newObservationBuilder().set("position", 0.5, 0.2).set("gear", 3).build();
 * }</pre>
 *
 * <p>Each {@code set} method copies a field's numbers, row-major. It throws {@link
 * IllegalArgumentException} for an unknown field or a wrong length. A field keeps its value until
 * it is set again. A builder is for one thread at a time.
 */
public final class ObservationBuilder {
  private final Space space;
  private final double[] flat;
  private final BitSet setFields = new BitSet();

  ObservationBuilder(Space space) {
    this.space = space;
    flat = new double[space.size()];
  }

  /** Sets the values of the observation field that has the given {@linkplain Field#name name}. */
  public ObservationBuilder set(String name, double... values) {
    return set(space.field(name), values);
  }

  /** Sets the values of the observation field that has the given {@linkplain Field#name name}. */
  public ObservationBuilder set(String name, float[] values) {
    return set(space.field(name), values);
  }

  /** Sets the values of the observation field that has the given {@linkplain Field#name name}. */
  public ObservationBuilder set(String name, int[] values) {
    return set(space.field(name), values);
  }

  /**
   * Sets the values of the observation field that has the given {@linkplain Field#name name}. True
   * is 1, and false is 0.
   */
  public ObservationBuilder set(String name, boolean... values) {
    return set(space.field(name), values);
  }

  /** Sets one of the observation space's {@linkplain Space#fields fields}. */
  public ObservationBuilder set(Field field, double... values) {
    int offset = markFieldSetAndGetOffset(field, values.length);
    System.arraycopy(values, 0, flat, offset, values.length);
    return this;
  }

  /** Sets one of the observation space's {@linkplain Space#fields fields}. */
  public ObservationBuilder set(Field field, float[] values) {
    int offset = markFieldSetAndGetOffset(field, values.length);
    for (int i = 0; i < values.length; i++) {
      flat[offset + i] = values[i];
    }
    return this;
  }

  /** Sets one of the observation space's {@linkplain Space#fields fields}. */
  public ObservationBuilder set(Field field, int[] values) {
    int offset = markFieldSetAndGetOffset(field, values.length);
    for (int i = 0; i < values.length; i++) {
      flat[offset + i] = values[i];
    }
    return this;
  }

  /**
   * Sets one of the observation space's {@linkplain Space#fields fields}. True is 1, and false is
   * 0.
   */
  public ObservationBuilder set(Field field, boolean... values) {
    int offset = markFieldSetAndGetOffset(field, values.length);
    for (int i = 0; i < values.length; i++) {
      flat[offset + i] = values[i] ? 1 : 0;
    }
    return this;
  }

  /**
   * Returns the flat observation, in a new array.
   *
   * @throws IllegalStateException if a field was never set
   */
  public double[] build() {
    int missing = setFields.nextClearBit(0);
    if (missing < space.fields().size()) {
      throw new IllegalStateException(
          "The field " + space.fields().get(missing).name() + " is not set");
    }
    return flat.clone();
  }

  /**
   * Checks that a field belongs to the space and has the given length, marks it as set, and returns
   * its offset in the flat observation.
   */
  private int markFieldSetAndGetOffset(Field field, int length) {
    List<Field> fields = space.fields();
    if (field.index >= fields.size() || !fields.get(field.index).equals(field)) {
      throw new IllegalArgumentException("The field " + field + " is no part of " + space);
    }
    if (length != field.size()) {
      throw new IllegalArgumentException(
          "The field "
              + field.name()
              + " was given "
              + length
              + " numbers, expected "
              + field.size());
    }
    setFields.set(field.index);
    return field.offset();
  }
}
