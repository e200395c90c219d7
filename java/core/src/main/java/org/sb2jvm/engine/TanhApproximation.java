package org.sb2jvm.engine;

/**
 * Holds the coefficients of {@code tanh(x) = x P(x^2) / Q(x^2)}, a minimax fit of the relative
 * error on [0, 9] with constant terms of 1. In float32 it is within 4e-7, and unlike Math.tanh it
 * vectorises.
 */
final class TanhApproximation {
  /**
   * The inputs of tanh are clipped to this magnitude, at which the approximation gives exactly 1
   * with or without fused multiply-add.
   */
  static final float MAX_INPUT_MAGNITUDE = 8.116829f;

  static final float P1 = 0.1338398f;
  static final float P2 = 0.0034989961f;
  static final float P3 = 2.0661264e-5f;
  static final float P4 = 1.3419825e-8f;
  static final float Q1 = 0.467173f;
  static final float Q2 = 0.025890207f;
  static final float Q3 = 3.2910384e-4f;
  static final float Q4 = 7.8047304e-7f;

  private TanhApproximation() {}

  static float clipInput(float x) {
    return Math.min(Math.max(x, -MAX_INPUT_MAGNITUDE), MAX_INPUT_MAGNITUDE);
  }
}
