package org.sb2jvm;

/** Checks that every call which one policy serves is served by another too. */
final class Compatibility {
  private Compatibility() {}

  static void require(Metadata current, Metadata other) {
    requireSameSpace("observation", current.observationSpace, other.observationSpace);
    requireSameSpace("action", current.actionSpace, other.actionSpace);
    requireEqual("mask", current.maskRule.usage, other.maskRule.usage);
    requireEqual("maskSize()", current.maskRule.size, other.maskRule.size);
    requireEqual("mask layout", current.maskRule.layout(), other.maskRule.layout());
    requireEqual("readsReward()", current.readsReward, other.readsReward);
    requireEqual("isStateful()", current.stateful, other.stateful);
    if (current.noise.size > 0) {
      requireSampling(current, other);
    }
    if (current.selfTest != null && other.selfTest == null) {
      throw incompatible(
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

  private static void requireSampling(Metadata current, Metadata other) {
    try {
      other.requireSampling();
    } catch (UnsupportedOperationException e) {
      throw incompatible("sampleAction would throw. " + e.getMessage());
    }
    for (String part : new String[] {Metadata.PROBS, Metadata.MEAN}) {
      requireEqual("distribution's size of " + part, current.width(part), other.width(part));
    }
  }

  private static void requireEqual(String what, Object current, Object other) {
    if (!current.equals(other)) {
      throw incompatible("its " + what + " is " + other + ", expected " + current);
    }
  }

  private static IllegalArgumentException incompatible(String reason) {
    return new IllegalArgumentException("The other policy is not compatible: " + reason);
  }
}
