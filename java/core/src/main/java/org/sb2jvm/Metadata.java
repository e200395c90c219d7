package org.sb2jvm;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;

/** What an export says of itself, checked against its graph. docs/format.md defines the keys. */
final class Metadata {
  static final String OBS = "obs";
  static final String OBS_LOW = "obs_low";
  static final String STATE = "state";
  static final String MASK = "mask";
  static final String PREV_REWARD = "prev_reward";
  static final String NOISE = "noise";
  static final String ACTION = "action";
  static final String NEXT_STATE = "next_state";
  static final String PROBS = "probs";
  static final String MEAN = "mean";
  static final String STD = "std";

  /** The format version from which a graph has the input {@code obs_low}. */
  private static final int WIDE_FORMAT = 2;

  /** The most numbers in a tensor's row. A 4K colour frame has 25 million. */
  private static final int MAX_WIDTH = 1 << 26;

  final Space observationSpace;
  final Space actionSpace;
  final ObservationRule observationRule;
  final MaskRule maskRule;
  final Noise noise;
  final Provenance provenance;
  final boolean readsReward;
  final boolean stateful;

  /** The stored self-test, or null if the export has none. */
  final SelfTest selfTest;

  private final boolean hasDistribution;
  private final Map<String, Integer> widths = new LinkedHashMap<>();

  Metadata(Keys keys, Map<String, Integer> inputs, Map<String, Integer> outputs) {
    observationSpace = new Space(keys.section("observation"));
    actionSpace = new Space(keys.section("action"));
    observationRule = new ObservationRule(observationSpace);
    maskRule = new MaskRule(keys, observationSpace.size(), inputs.getOrDefault(MASK, 0));
    noise = new Noise(keys);
    provenance = new Provenance(keys);
    readsReward = keys.flag("reward");
    hasDistribution = keys.flag("distribution");
    int stateSize = keys.count("state.size");
    stateful = stateSize > 0 || readsReward;
    int observationSize = observationSpace.size();
    int lowSize = keys.count("format") >= WIDE_FORMAT ? observationSize : 0;
    requireTensors(
        inputs,
        new String[] {OBS, OBS_LOW, STATE, MASK, PREV_REWARD, NOISE},
        new int[] {
          observationSize, lowSize, stateSize, maskRule.size, readsReward ? 1 : 0, noise.size
        });
    int meanSize = keys.count("mean.size");
    requireTensors(
        outputs,
        new String[] {ACTION, NEXT_STATE, PROBS, MEAN, STD},
        new int[] {actionSpace.size(), stateSize, keys.count("probs.size"), meanSize, meanSize});
    selfTest = keys.has("test.rows") ? new SelfTest(keys, this) : null;
  }

  /** Returns a tensor's row width; 0 if the graph lacks it. */
  int width(String tensor) {
    return widths.getOrDefault(tensor, 0);
  }

  /** Returns those of the tensors that the graph has. */
  List<String> present(List<String> tensors) {
    List<String> present = new ArrayList<>(tensors);
    present.retainAll(widths.keySet());
    return present;
  }

  void requireSampling() {
    if (noise.size == 0) {
      throw new UnsupportedOperationException(
          hasDistribution
              ? "This export has no sampling. Export it again with --sampling, or sampling=True"
              : "This "
                  + provenance.algorithm()
                  + " policy has no distribution to sample from. Use getAction");
    }
  }

  void requireActionArray(float[] action) {
    Objects.requireNonNull(action, "The action array is null");
    if (action.length != actionSpace.size()) {
      throw new IllegalArgumentException(
          "The action array has " + action.length + " entries, expected " + actionSpace.size());
    }
  }

  /**
   * Requires that the graph has exactly the named tensors whose size is above 0, with those sizes.
   * The first name must be among them.
   */
  private void requireTensors(Map<String, Integer> found, String[] names, int[] sizes) {
    Map<String, Integer> expected = new LinkedHashMap<>();
    for (int i = 0; i < names.length; i++) {
      if (sizes[i] > MAX_WIDTH) {
        throw new PolicyException(
            "its " + names[i] + " has " + sizes[i] + " numbers, and the limit is " + MAX_WIDTH);
      }
      if (sizes[i] > 0) {
        expected.put(names[i], sizes[i]);
      }
    }
    if (!expected.equals(found) || !expected.containsKey(names[0])) {
      throw new PolicyException(
          String.format(
              "its graph has the tensors %s, but its metadata describes %s; export it again",
              new TreeMap<>(found), new TreeMap<>(expected)));
    }
    widths.putAll(expected);
  }
}
