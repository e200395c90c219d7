package org.sb2jvm.check;

import java.util.List;

/**
 * Decides which entries that never change are suspect. Right environments have many such entries: a
 * sensor at its limit, a contact that good play avoids, a goal that is set once an episode.
 */
final class ConstantEntries {
  private static final int FEWEST_OBSERVATIONS = 50;

  /** An entry is overdue once the recording's rate would have changed it this many times. */
  private static final int FEWEST_MISSED_CHANGES = 50;

  /** An entry that changed at a smaller share of the recorded steps may well never change. */
  private static final double RARE_CHANGES = 0.02;

  /** This many observations span several episodes, so a goal should have changed in them. */
  private static final int SEVERAL_EPISODES = 2000;

  /** Normalisers add an epsilon or start from 1, so a constant's deviation is up to this much. */
  private static final double DEVIATION_OF_A_CONSTANT = 5e-3;

  /** Stable-Baselines 2's DDPG stores no deviation below 0.1, even for a constant. */
  private static final double DEVIATION_FLOOR = 0.1001;

  private int unexplainedCount;
  private boolean allConstant = true;

  ConstantEntries(List<EntryStats> entries) {
    for (EntryStats entry : entries) {
      unexplainedCount += isUnexplained(entry) ? 1 : 0;
      allConstant &= entry.isConstant();
    }
  }

  static boolean variedInTraining(Moments training) {
    return training.std > DEVIATION_OF_A_CONSTANT;
  }

  /** Returns whether the entry never changed although it should have. */
  boolean isSuspect(EntryStats entry) {
    if (!entry.isConstant() || entry.observations() < FEWEST_OBSERVATIONS) {
      return false;
    }
    if (entry.coversImage()) {
      return allConstant || entry.observations() >= SEVERAL_EPISODES;
    }
    Reference reference = entry.reference;
    if (reference.recorded != null) {
      double changes = reference.recorded.changes;
      boolean saturated = entry.least == 1; // A distance sensor that sees nothing stays at 1.
      boolean overdue = changes > RARE_CHANGES && changes * entry.count > FEWEST_MISSED_CHANGES;
      return changes > 0.5 || (overdue && !saturated);
    }
    if (!isUnexplained(entry)) {
      return false;
    }
    // Entries that rest for a good reason come in groups, such as the six of a contact force.
    boolean isGoal = entry.least != 0 && entry.count < SEVERAL_EPISODES;
    int largestSuspectGroup = reference.training == null || isGoal ? 1 : 3;
    return allConstant || unexplainedCount <= largestSuspectGroup;
  }

  /** Returns whether the entry is constant, and is neither at a limit nor as it was in training. */
  private static boolean isUnexplained(EntryStats entry) {
    if (!entry.isConstant() || !entry.isBox() || entry.coversImage()) {
      return false;
    }
    double value = entry.least;
    Moments training = entry.reference.training;
    if (training == null) {
      return Math.abs(value) != 1 && !entry.bounds.isBound(value);
    }
    boolean saturated = value != 0 && (Math.abs(value) == 1 || entry.bounds.isBound(value));
    boolean floored = (float) value == training.mean && training.std < DEVIATION_FLOOR;
    boolean asInTraining = floored || !variedInTraining(training);
    return !saturated && !asInTraining && !training.areOfFlag();
  }
}
