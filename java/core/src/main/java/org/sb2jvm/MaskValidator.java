package org.sb2jvm;

import java.util.Arrays;
import java.util.Objects;

/** Knows whether a policy takes an action mask, and checks the masks that callers pass. */
final class MaskValidator {
  /**
   * This says how the policy takes an action mask: "none", "optional", "required", or "observation"
   * if the mask is part of the observation.
   */
  final String usage;

  /** This is the length of the graph's {@code mask} input, or 0 if it has none. */
  final int size;

  private final boolean required;
  private final boolean inObservation;

  // A head is one discrete entry of the action. These arrays say where each head's choices start
  // and end in the mask.
  private final int[] headStarts;
  private final int[] headEnds;

  MaskValidator(MetadataReader keys, int observationSize, int inputWidth) {
    usage = keys.readText("mask");
    required = usage.equals("required");
    inObservation = usage.equals("observation");
    boolean isInput = required || usage.equals("optional");
    boolean hasHeads = isInput || inObservation;
    if (!hasHeads && !usage.equals("none")) {
      throw keys.invalidValueError("mask", "none, optional, required or observation");
    }
    size = isInput ? inputWidth : 0;
    int room = inObservation ? observationSize : size;
    String[][] heads = hasHeads ? keys.readPairs("mask.heads") : new String[0][];
    headStarts = new int[heads.length];
    headEnds = new int[heads.length];
    for (int i = 0; i < heads.length; i++) {
      headStarts[i] = keys.readNonNegativeInt("mask.heads", heads[i][0]);
      headEnds[i] = headStarts[i] + keys.readNonNegativeInt("mask.heads", heads[i][1]);
      if (headEnds[i] <= headStarts[i] || headEnds[i] > room) {
        throw keys.invalidValueError("mask.heads", "heads within " + room + " entries");
      }
    }
  }

  /**
   * Returns, as text, where the choices of each discrete action entry start in the mask, or in the
   * observation that holds the mask.
   */
  String describeHeadOffsets() {
    return Arrays.toString(headStarts);
  }

  /**
   * Returns the caller's action mask, or throws if it is null, which would otherwise silently allow
   * every choice.
   */
  static boolean[] requireNonNullMask(boolean[] allowed) {
    return Objects.requireNonNull(allowed, "The mask is null");
  }

  /**
   * Validates the caller's action mask {@code allowed}, and writes it as floats into the graph
   * input {@code mask}. {@code allowed} is null if the caller gave no mask.
   */
  void fillMaskInput(boolean[] allowed, float[] observation, float[] mask) {
    if (allowed != null) {
      requireMaskLength(allowed.length);
      for (int i = 0; i < size; i++) {
        mask[i] = allowed[i] ? 1 : 0;
      }
      requireAllowedChoicePerHead("mask", mask);
    } else if (required) {
      throw new IllegalArgumentException(
          "This policy never acts without an action mask. Pass a boolean["
              + size
              + "] in which true allows a choice");
    } else if (inObservation) {
      requireAllowedChoicePerHead("observation", observation);
    } else {
      Arrays.fill(mask, 1);
    }
  }

  private void requireMaskLength(int length) {
    if (size == 0) {
      String reason = inObservation ? "reads its mask from the observation" : "takes no mask";
      throw new IllegalArgumentException("This policy " + reason + ". Leave the mask argument out");
    }
    if (length != size) {
      throw new IllegalArgumentException(
          "The mask has " + length + " entries, expected " + size + ": one for each choice");
    }
  }

  private void requireAllowedChoicePerHead(String array, float[] values) {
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
