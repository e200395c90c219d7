package org.sb2jvm;

/** Compares what two policies ask of their callers. */
final class Compatibility {
  private Compatibility() {}

  static void require(Metadata current, Metadata other) {
    requireSameSpace("observation", current.observationSpace, other.observationSpace);
    requireSameSpace("action", current.actionSpace, other.actionSpace);
    requireEqual("mask", current.maskRule.usage, other.maskRule.usage);
    requireEqual("readsReward()", current.readsReward, other.readsReward);
    requireEqual("isStateful()", current.stateful, other.stateful);
  }

  private static void requireSameSpace(String name, Space current, Space other) {
    int shared = Math.min(current.fields().size(), other.fields().size());
    for (int i = 0; i < shared; i++) {
      requireEqual(name + " field " + i, current.fields().get(i), other.fields().get(i));
    }
    requireEqual(name + " space", current, other);
  }

  private static void requireEqual(String what, Object current, Object other) {
    if (!current.equals(other)) {
      throw new IllegalArgumentException(
          "The other policy is not compatible: its "
              + what
              + " is "
              + other
              + ", expected "
              + current);
    }
  }
}
