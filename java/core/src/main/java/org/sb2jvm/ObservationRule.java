package org.sb2jvm;

import java.lang.reflect.Array;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;

/**
 * Checks that an observation has the right length, is finite, and is within each discrete field's
 * range. A Box's bounds are not enforced, since environments overstep them and trainers accept
 * that.
 */
final class ObservationRule {
  private final Space space;
  private final Field[] discreteFields;

  ObservationRule(Space space) {
    this.space = space;
    List<Field> discrete = new ArrayList<>();
    for (Field field : space.fields()) {
      if (field.kind() != Field.Kind.BOX) {
        discrete.add(field);
      }
    }
    discreteFields = discrete.toArray(new Field[0]);
  }

  /**
   * Checks an observation in place, and returns whether it is {@linkplain Floats#areOrdinary
   * ordinary}.
   */
  boolean check(float[] observation) {
    requireLength(observation.length);
    return checkValues(observation, observation);
  }

  /**
   * Returns true only if a table's first rows are all valid and ordinary, which is quicker to show
   * for many rows together. After false, each row needs its own {@link #check}.
   *
   * @param scratch an array of an observation's length
   */
  boolean acceptsAll(float[][] table, int rows, float[] scratch) {
    if (discreteFields.length > 0) {
      return false;
    }
    int size = space.size();
    for (int row = 0; row < rows; row++) {
      if (table[row] == null || table[row].length != size) {
        return false;
      }
    }
    return Floats.areAllOrdinary(table, rows, scratch);
  }

  /**
   * Puts a {@code float[]} or a {@code double[]} into {@code values}, and checks it there.
   *
   * @param low takes what rounding to float loses; empty for a graph without {@code obs_low}
   * @return whether the observation is {@linkplain Floats#areOrdinary ordinary}
   */
  boolean read(Object observation, float[] values, float[] low) {
    if (observation instanceof float[]) {
      float[] floats = (float[]) observation;
      requireLength(floats.length);
      System.arraycopy(floats, 0, values, 0, values.length);
      Arrays.fill(low, 0);
    } else {
      double[] doubles = (double[]) Objects.requireNonNull(observation, "The observation is null");
      requireLength(doubles.length);
      for (int i = 0; i < values.length; i++) {
        values[i] = (float) doubles[i];
      }
      for (int i = 0; i < low.length; i++) {
        low[i] = (float) (doubles[i] - values[i]);
      }
    }
    return checkValues(observation, values);
  }

  private boolean checkValues(Object observation, float[] values) {
    boolean ordinary = Floats.areOrdinary(values);
    int index = ordinary ? -1 : Floats.indexOfNonFinite(values);
    if (index >= 0) {
      throw refuse(observation, index, "a finite number within the range of a float");
    }
    for (Field field : discreteFields) {
      requireChoices(observation, values, field);
    }
    return ordinary;
  }

  private void requireLength(int length) {
    if (length != space.size()) {
      throw new IllegalArgumentException(
          "The observation has " + length + " numbers, expected " + space.size() + " for " + space);
    }
  }

  private void requireChoices(Object observation, float[] values, Field field) {
    for (int i = 0; i < field.size(); i++) {
      float value = values[field.offset() + i];
      if (value != (long) value || value < field.low(i) || value > field.high(i)) {
        String range = "from " + (long) field.low(i) + " to " + (long) field.high(i);
        throw refuse(observation, field.offset() + i, "a whole number " + range);
      }
    }
  }

  private IllegalArgumentException refuse(Object observation, int index, String expected) {
    String place = "observation[" + index + "]";
    for (Field field : space.fields()) {
      int entry = index - field.offset();
      if (entry >= 0 && entry < field.size() && !field.name().isEmpty()) {
        place += ", in field " + field.name() + ",";
      }
    }
    Object found = Array.get(observation, index);
    return new IllegalArgumentException(place + " is " + found + ", expected " + expected);
  }
}
