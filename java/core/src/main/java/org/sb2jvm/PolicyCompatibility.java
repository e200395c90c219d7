package org.sb2jvm;

/**
 * Checks that one policy can replace another: every call that works on the current policy must work
 * on the other too.
 */
final class PolicyCompatibility {
  private PolicyCompatibility() {}

  static void requireCompatible(Metadata current, Metadata other) {
    requireSameSpace("observation", current.observationSpace, other.observationSpace);
    requireSameSpace("action", current.actionSpace, other.actionSpace);
    requireEqual("mask", current.maskValidator.usage, other.maskValidator.usage);
    requireEqual("maskSize()", current.maskValidator.size, other.maskValidator.size);
    requireEqual(
        "mask layout",
        current.maskValidator.describeHeadOffsets(),
        other.maskValidator.describeHeadOffsets());
    requireEqual("readsReward()", current.readsReward, other.readsReward);
    requireEqual("isStateful()", current.stateful, other.stateful);
    if (current.noise.size > 0) {
      requireSameSampling(current, other);
    }
    if (current.selfTest != null && other.selfTest == null) {
      throw incompatibilityError(
          "it stores no actions, so selfTest() would throw. Export it with --against or --python,"
              + " or export the live model");
    }
  }

  private static void requireSameSpace(String name, Space current, Space other) {
    int shared = Math.min(current.fields().size(), other.fields().size());
    for (int i = 0; i < shared; i++) {
      requireEqual(name + " field " + i, current.fields().get(i), other.fields().get(i));
    }
    requireEqual(name + " space", current, other);
  }

  private static void requireSameSampling(Metadata current, Metadata other) {
    try {
      other.requireSampling();
    } catch (UnsupportedOperationException e) {
      throw incompatibilityError("sampleAction would throw. " + e.getMessage());
    }
    for (String part : new String[] {Metadata.PROBS_OUTPUT, Metadata.MEAN_OUTPUT}) {
      requireEqual(
          "distribution's size of " + part, current.tensorWidth(part), other.tensorWidth(part));
    }
  }

  private static void requireEqual(String what, Object current, Object other) {
    if (!current.equals(other)) {
      throw incompatibilityError("its " + what + " is " + other + ", expected " + current);
    }
  }

  private static IllegalArgumentException incompatibilityError(String reason) {
    return new IllegalArgumentException("The other policy is not compatible: " + reason);
  }
}
