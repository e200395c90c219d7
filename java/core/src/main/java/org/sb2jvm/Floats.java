package org.sb2jvm;

/** Checks of the numbers that go into a graph and come out of it. */
final class Floats {
  private Floats() {}

  /** Returns the index of the first NaN or infinity, or -1. */
  static int indexOfNonFinite(float[] values) {
    int i = 0;
    // A finite sum has only finite terms, and one test for eight numbers halves the time.
    while (i < values.length - 7
        && Float.isFinite(sumOfFour(values, i) + sumOfFour(values, i + 4))) {
      i += 8;
    }
    for (; i < values.length; i++) {
      if (!Float.isFinite(values[i])) {
        return i;
      }
    }
    return -1;
  }

  private static float sumOfFour(float[] values, int first) {
    return values[first] + values[first + 1] + (values[first + 2] + values[first + 3]);
  }

  /** Refuses an output that overflowed, which no caller could tell from a real one later. */
  static void requireFiniteOutput(String tensor, float[] values) {
    int index = indexOfNonFinite(values);
    if (index >= 0) {
      throw new PolicyException(
          String.format(
              "The network gave %s for %s[%s]. Check the observation for values far beyond those"
                  + " seen in training",
              values[index], tensor, index));
    }
  }
}
