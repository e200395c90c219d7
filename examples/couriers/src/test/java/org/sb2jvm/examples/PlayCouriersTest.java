package org.sb2jvm.examples;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import org.junit.jupiter.api.Test;

class PlayCouriersTest {
  /**
   * This is the mean return that train.py printed for the stored policy, from the trainer's own
   * actions.
   */
  private static final double RETURN_IN_PYTHON = 6.8124;

  @Test
  void thePolicyEarnsWhatItDidInPythonAndBeatsTheRule() {
    double earned = PlayCouriers.meanOfPolicy();
    assertEquals(RETURN_IN_PYTHON, earned, 1e-4);
    assertTrue(earned > 1.5 * PlayCouriers.meanOfRule());
  }
}
