package org.sb2jvm.engine;

import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Holds the decoded constants of one ONNX file. All plans of the file share them, whatever their
 * outputs and batch size. A planner holds this object's lock while it works.
 */
final class SharedWeights {
  /**
   * This caches the weight matrices. A key is the name of the weights in the graph, followed by
   * anything else that decides their memory layout.
   */
  final Map<List<?>, WeightMatrix> matrices = new HashMap<>();

  private final Map<FloatArrayKey, float[]> constants = new HashMap<>();

  /**
   * Returns one shared array for all callers that pass equal numbers, so that equal constants are
   * stored once.
   */
  float[] internArray(float[] values) {
    float[] known = constants.putIfAbsent(new FloatArrayKey(values), values);
    return known == null ? values : known;
  }

  synchronized void clear() {
    matrices.clear();
    constants.clear();
  }

  /** Wraps an array so that a map compares it by its numbers. */
  private static final class FloatArrayKey {
    private final float[] values;

    FloatArrayKey(float[] values) {
      this.values = values;
    }

    @Override
    public boolean equals(Object other) {
      return other instanceof FloatArrayKey
          && Arrays.equals(values, ((FloatArrayKey) other).values);
    }

    @Override
    public int hashCode() {
      return Arrays.hashCode(values);
    }
  }
}
