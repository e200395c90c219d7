package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.Arrays;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class FloatChecksTest {
  @ParameterizedTest
  @ValueSource(floats = {Float.NaN, Float.POSITIVE_INFINITY, Float.NEGATIVE_INFINITY, -1e32f})
  void findsAHugeOrNonFiniteNumberAtEveryIndex(float value) {
    for (int index = 0; index < 19; index++) {
      float[] values = new float[19];
      values[index] = value;
      assertFalse(FloatChecks.areFiniteAndNotHuge(values));
      assertEquals(Float.isFinite(value) ? -1 : index, FloatChecks.indexOfNonFinite(values));
    }
  }

  @ParameterizedTest
  @ValueSource(floats = {Float.NaN, Float.NEGATIVE_INFINITY, -1e32f})
  void findsAHugeOrNonFiniteNumberInEveryUsedRow(float value) {
    for (int rows = 1; rows < 10; rows++) {
      for (int row = 0; row < 10; row++) {
        float[][] table = new float[10][3];
        table[row][row % 3] = value;
        assertEquals(
            row >= rows,
            FloatChecks.areAllRowsFiniteAndNotHuge(table, rows, new float[] {value, 0, 0}));
      }
    }
  }

  @Test
  void hugeNumbersDoNotCancel() {
    assertFalse(FloatChecks.areFiniteAndNotHuge(new float[] {3e38f, -3e38f, 0, 0, 0, 0, 0, 0}));
  }

  @Test
  void numbersBelowTheLimitPassThoughTheirSumIsHuge() {
    float[] values = new float[19];
    Arrays.fill(values, 9e31f);
    assertTrue(FloatChecks.areFiniteAndNotHuge(values));
  }
}
