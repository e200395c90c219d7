package org.sb2jvm;

import java.util.List;

/**
 * Decides which entries that never change are suspect. Right environments have many such entries: a
 * sensor at its limit, a contact that good play avoids, a goal that is set once an episode.
 */
final class Stillness {
  private static final int FEWEST_OBSERVATIONS = 50;
  private static final int FEWEST_MISSED_CHANGES = 50;
  private static final double RARE_CHANGES = 0.02;

  /** From this many observations, a goal of several entries should have changed. */
  private static final int SEVERAL_EPISODES = 2000;

  /** Normalisers add an epsilon or start from 1, so a constant's deviation is up to this much. */
  private static final double DEVIATION_OF_A_CONSTANT = 5e-3;

  /** Just above the least deviation that Stable-Baselines 2's DDPG stores, 0.1. */
  private static final double DEVIATION_FLOOR = 0.1001;

  private int unexplained;
  private boolean allConstant = true;

  Stillness(List<Tally> tallies) {
    for (Tally tally : tallies) {
      unexplained += isUnexplained(tally) ? 1 : 0;
      allConstant &= tally.isConstant();
    }
  }

  static boolean variedInTraining(Moments training) {
    return training.std > DEVIATION_OF_A_CONSTANT;
  }

  boolean isSuspect(Tally tally) {
    if (!tally.isConstant() || tally.observations() < FEWEST_OBSERVATIONS) {
      return false;
    }
    if (tally.coversImage()) {
      return allConstant || tally.observations() >= SEVERAL_EPISODES;
    }
    Reference reference = tally.reference;
    if (reference.recorded != null) {
      double changes = reference.recorded.changes;
      boolean saturated = tally.least == 1; // As a ray is that meets nothing.
      boolean overdue = changes > RARE_CHANGES && changes * tally.count > FEWEST_MISSED_CHANGES;
      return changes > 0.5 || (overdue && !saturated);
    }
    if (!isUnexplained(tally)) {
      return false;
    }
    // Entries that rest for a good reason come in groups, such as the six of a contact force.
    boolean isGoal = tally.least != 0 && tally.count < SEVERAL_EPISODES;
    int largestSuspectGroup = reference.training == null || isGoal ? 1 : 3;
    return allConstant || unexplained <= largestSuspectGroup;
  }

  private static boolean isUnexplained(Tally tally) {
    if (!tally.isConstant() || !tally.isBox() || tally.coversImage()) {
      return false;
    }
    double value = tally.least;
    Moments training = tally.reference.training;
    if (training == null) {
      return Math.abs(value) != 1 && !tally.leeway.isBound(value);
    }
    boolean saturated = value != 0 && (Math.abs(value) == 1 || tally.leeway.isBound(value));
    boolean floored = (float) value == training.mean && training.std < DEVIATION_FLOOR;
    boolean asInTraining = floored || !variedInTraining(training);
    return !saturated && !asInTraining && !training.fitFlag();
  }
}
