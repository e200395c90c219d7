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
final class ObservationValidator {
  private final Space space;
  private final Field[] discreteFields;

  ObservationValidator(Space space) {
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
   * Validates an observation without copying it, and returns whether its values are finite and
   * below the {@linkplain FloatChecks#MIN_HUGE_MAGNITUDE limit for overflow}.
   */
  boolean validateInPlace(float[] observation) {
    requireLength(observation.length);
    return validateValues(observation, observation);
  }

  /**
   * Returns true only if the first {@code rows} observations are all valid and too small to
   * overflow, which is quicker to show for many rows together. If it returns false, as it always
   * does for a space with a discrete field, each row needs {@link #validateInPlace}.
   *
   * @param scratch an array of an observation's length
   */
  boolean passesQuickBatchCheck(float[][] table, int rows, float[] scratch) {
    if (discreteFields.length > 0) {
      return false;
    }
    int size = space.size();
    for (int row = 0; row < rows; row++) {
      if (table[row] == null || table[row].length != size) {
        return false;
      }
    }
    return FloatChecks.areAllRowsFiniteAndNotHuge(table, rows, scratch);
  }

  /**
   * Copies a {@code float[]} or {@code double[]} observation into {@code values}, and validates the
   * copy.
   *
   * @param low receives what rounding to float loses; empty for a graph without {@code obs_low}
   * @return whether the observation is finite and below the {@linkplain
   *     FloatChecks#MIN_HUGE_MAGNITUDE limit for overflow}
   */
  boolean copyAndValidate(Object observation, float[] values, float[] low) {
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
    return validateValues(observation, values);
  }

  private boolean validateValues(Object observation, float[] values) {
    boolean ordinary = FloatChecks.areFiniteAndNotHuge(values);
    int index = ordinary ? -1 : FloatChecks.indexOfNonFinite(values);
    if (index >= 0) {
      throw invalidEntryError(observation, index, "a finite number within the range of a float");
    }
    for (Field field : discreteFields) {
      requireDiscreteValuesInRange(observation, values, field);
    }
    return ordinary;
  }

  private void requireLength(int length) {
    if (length != space.size()) {
      throw new IllegalArgumentException(
          "The observation has " + length + " numbers, expected " + space.size() + " for " + space);
    }
  }

  private void requireDiscreteValuesInRange(Object observation, float[] values, Field field) {
    for (int i = 0; i < field.size(); i++) {
      float value = values[field.offset() + i];
      if (value != (long) value || value < field.low(i) || value > field.high(i)) {
        String range = "from " + (long) field.low(i) + " to " + (long) field.high(i);
        throw invalidEntryError(observation, field.offset() + i, "a whole number " + range);
      }
    }
  }

  private IllegalArgumentException invalidEntryError(
      Object observation, int index, String expected) {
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
