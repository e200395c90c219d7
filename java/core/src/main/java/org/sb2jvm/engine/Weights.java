package org.sb2jvm.engine;

import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * The decoded constants of one file. All its plans share them, whatever their outputs and their
 * count of rows. A planner holds this object's lock while it works.
 */
final class Weights {
  /**
   * A matrix's key is the name of its weights in the graph, followed by anything else that decides
   * its layout.
   */
  final Map<List<?>, Matrix> matrices = new HashMap<>();

  private final Map<Numbers, float[]> constants = new HashMap<>();

  /** Returns an array with these numbers, which is the same array for all callers. */
  float[] share(float[] values) {
    float[] known = constants.putIfAbsent(new Numbers(values), values);
    return known == null ? values : known;
  }

  synchronized void clear() {
    matrices.clear();
    constants.clear();
  }

  /** Wraps an array so that a map compares it by its numbers. */
  private static final class Numbers {
    private final float[] values;

    Numbers(float[] values) {
      this.values = values;
    }

    @Override
    public boolean equals(Object other) {
      return other instanceof Numbers && Arrays.equals(values, ((Numbers) other).values);
    }

    @Override
    public int hashCode() {
      return Arrays.hashCode(values);
    }
  }
}
