package org.sb2jvm;

/** Checks of the numbers that go into a graph and come out of it. */
final class Floats {
  private Floats() {}

  /** Returns the index of the first NaN or infinity, or -1. */
  static int indexOfNonFinite(float[] values) {
    for (int i = 0; i < values.length; i++) {
      if (!Float.isFinite(values[i])) {
        return i;
      }
    }
    return -1;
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
