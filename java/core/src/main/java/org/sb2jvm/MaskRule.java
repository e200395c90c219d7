package org.sb2jvm;

import java.util.Arrays;
import java.util.Objects;

/** Knows whether a policy takes an action mask, and checks the masks that callers pass. */
final class MaskRule {
  /** The metadata states the use of masks as none, optional, required or observation. */
  final String usage;

  /** This is the length of the graph's {@code mask} input, or 0 if it has none. */
  final int size;

  private final boolean required;
  private final boolean inObservation;

  // A head is the run of choices for one discrete entry of the action.
  private final int[] headStarts;
  private final int[] headEnds;

  MaskRule(Keys keys, int observationSize, int inputWidth) {
    usage = keys.text("mask");
    required = usage.equals("required");
    inObservation = usage.equals("observation");
    boolean isInput = required || usage.equals("optional");
    boolean hasHeads = isInput || inObservation;
    if (!hasHeads && !usage.equals("none")) {
      throw keys.invalid("mask", "none, optional, required or observation");
    }
    size = isInput ? inputWidth : 0;
    int room = inObservation ? observationSize : size;
    String[][] heads = hasHeads ? keys.pairs("mask.heads") : new String[0][];
    headStarts = new int[heads.length];
    headEnds = new int[heads.length];
    for (int i = 0; i < heads.length; i++) {
      headStarts[i] = keys.count("mask.heads", heads[i][0]);
      headEnds[i] = headStarts[i] + keys.count("mask.heads", heads[i][1]);
      if (headEnds[i] <= headStarts[i] || headEnds[i] > room) {
        throw keys.invalid("mask.heads", "heads within " + room + " entries");
      }
    }
  }

  /** Returns where each head's choices start in the mask, or in the observation that holds it. */
  String layout() {
    return Arrays.toString(headStarts);
  }

  /** Refuses a null mask from a caller, which would otherwise silently allow every choice. */
  static boolean[] given(boolean[] allowed) {
    return Objects.requireNonNull(allowed, "The mask is null");
  }

  /** Fills {@code mask} from {@code allowed}, which is null where the caller gave none. */
  void read(boolean[] allowed, float[] observation, float[] mask) {
    if (allowed != null) {
      requireLength(allowed.length);
      for (int i = 0; i < size; i++) {
        mask[i] = allowed[i] ? 1 : 0;
      }
      requireChoices("mask", mask);
    } else if (required) {
      throw new IllegalArgumentException(
          "This policy never acts without an action mask. Pass a boolean["
              + size
              + "] in which true allows a choice");
    } else if (inObservation) {
      requireChoices("observation", observation);
    } else {
      Arrays.fill(mask, 1);
    }
  }

  private void requireLength(int length) {
    if (size == 0) {
      String reason = inObservation ? "reads its mask from the observation" : "takes no mask";
      throw new IllegalArgumentException("This policy " + reason + ". Leave the mask argument out");
    }
    if (length != size) {
      throw new IllegalArgumentException(
          "The mask has " + length + " entries, expected " + size + ": one for each choice");
    }
  }

  private void requireChoices(String array, float[] values) {
    for (int head = 0; head < headStarts.length; head++) {
      int index = headStarts[head];
      while (index < headEnds[head] && values[index] <= 0) {
        index++;
      }
      if (index == headEnds[head]) {
        throw new IllegalArgumentException(
            String.format(
                "Action head %s is fully masked, expected %s[%s] to %s[%s] to allow a choice",
                head, array, headStarts[head], array, index - 1));
      }
    }
  }
}
