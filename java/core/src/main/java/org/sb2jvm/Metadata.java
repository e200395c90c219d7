package org.sb2jvm;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;

/**
 * Holds the metadata that an export stores about its policy, checked against the graph's tensors.
 * docs/format.md defines the keys.
 */
final class Metadata {
  static final String OBS_INPUT = "obs";
  static final String OBS_LOW_DIGITS_INPUT = "obs_low";
  static final String STATE_INPUT = "state";
  static final String MASK_INPUT = "mask";
  static final String PREV_REWARD_INPUT = "prev_reward";
  static final String NOISE_INPUT = "noise";
  static final String ACTION_OUTPUT = "action";
  static final String NEXT_STATE_OUTPUT = "next_state";
  static final String PROBS_OUTPUT = "probs";
  static final String MEAN_OUTPUT = "mean";
  static final String STD_OUTPUT = "std";

  /**
   * From this format version on, a graph has the input {@code obs_low}, which takes the digits that
   * rounding a double observation to float loses.
   */
  private static final int FIRST_FORMAT_WITH_OBS_LOW_DIGITS = 2;

  /** One row of a tensor may have at most this many numbers. A 4K colour frame has 25 million. */
  private static final int MAX_TENSOR_WIDTH = 1 << 26;

  final Space observationSpace;
  final Space actionSpace;
  final ObservationValidator observationValidator;
  final MaskValidator maskValidator;
  final NoiseGenerator noise;
  final Provenance provenance;
  final boolean readsReward;
  final boolean stateful;

  /**
   * This holds the observations and expected actions that the export stores as a self-test, or null
   * if it has none.
   */
  final SelfTest selfTest;

  private final boolean hasDistribution;
  private final Map<String, Integer> widths = new LinkedHashMap<>();

  Metadata(MetadataReader keys, Map<String, Integer> inputs, Map<String, Integer> outputs) {
    observationSpace = new Space(keys.withPrefix("observation"));
    actionSpace = new Space(keys.withPrefix("action"));
    observationValidator = new ObservationValidator(observationSpace);
    maskValidator =
        new MaskValidator(keys, observationSpace.size(), inputs.getOrDefault(MASK_INPUT, 0));
    noise = new NoiseGenerator(keys);
    provenance = new Provenance(keys);
    readsReward = keys.readBoolean("reward");
    hasDistribution = keys.readBoolean("distribution");
    int stateSize = keys.readNonNegativeInt("state.size");
    stateful = stateSize > 0 || readsReward;
    int observationSize = observationSpace.size();
    int lowSize =
        keys.readNonNegativeInt("format") >= FIRST_FORMAT_WITH_OBS_LOW_DIGITS ? observationSize : 0;
    requireMatchingTensors(
        inputs,
        new String[] {
          OBS_INPUT, OBS_LOW_DIGITS_INPUT, STATE_INPUT, MASK_INPUT, PREV_REWARD_INPUT, NOISE_INPUT
        },
        new int[] {
          observationSize, lowSize, stateSize, maskValidator.size, readsReward ? 1 : 0, noise.size
        });
    int meanSize = keys.readNonNegativeInt("mean.size");
    requireMatchingTensors(
        outputs,
        new String[] {ACTION_OUTPUT, NEXT_STATE_OUTPUT, PROBS_OUTPUT, MEAN_OUTPUT, STD_OUTPUT},
        new int[] {
          actionSpace.size(), stateSize, keys.readNonNegativeInt("probs.size"), meanSize, meanSize
        });
    selfTest = keys.hasKey("test.rows") ? new SelfTest(keys, this) : null;
  }

  /**
   * Returns how many numbers one row of the named tensor has, or 0 if the graph lacks that tensor.
   */
  int tensorWidth(String tensor) {
    return widths.getOrDefault(tensor, 0);
  }

  /** Returns the given tensor names, without the names that the graph lacks. */
  List<String> filterToGraphTensors(List<String> tensors) {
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

  void requireActionArrayLength(float[] action) {
    Objects.requireNonNull(action, "The action array is null");
    if (action.length != actionSpace.size()) {
      throw new IllegalArgumentException(
          "The action array has " + action.length + " entries, expected " + actionSpace.size());
    }
  }

  /**
   * Throws unless the graph's tensors are exactly the named ones whose expected size is above 0,
   * with those sizes. The first name is always required.
   */
  private void requireMatchingTensors(Map<String, Integer> found, String[] names, int[] sizes) {
    Map<String, Integer> expected = new LinkedHashMap<>();
    for (int i = 0; i < names.length; i++) {
      if (sizes[i] > MAX_TENSOR_WIDTH) {
        throw new PolicyException(
            "its "
                + names[i]
                + " has "
                + sizes[i]
                + " numbers, and the limit is "
                + MAX_TENSOR_WIDTH);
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
