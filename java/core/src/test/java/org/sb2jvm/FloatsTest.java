package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.Arrays;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class FloatsTest {
  @ParameterizedTest
  @ValueSource(floats = {Float.NaN, Float.POSITIVE_INFINITY, Float.NEGATIVE_INFINITY})
  void findsNonFiniteNumberAtEveryIndex(float value) {
    for (int index = 0; index < 19; index++) {
      float[] values = new float[19];
      values[index] = value;
      assertEquals(index, Floats.indexOfNonFinite(values));
    }
  }

  @Test
  void acceptsNumbersWhoseSumOverflows() {
    float[] values = new float[19];
    Arrays.fill(values, Float.MAX_VALUE);
    assertEquals(-1, Floats.indexOfNonFinite(values));
  }
}
