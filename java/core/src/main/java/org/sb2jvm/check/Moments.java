package org.sb2jvm.check;

import java.math.BigDecimal;
import java.math.MathContext;

/** Holds the mean and the standard deviation of an observation entry's values. It is immutable. */
final class Moments {
  final double mean;
  final double std;

  Moments(double mean, double std) {
    this.mean = mean;
    this.std = std;
  }

  /**
   * Returns the values' root mean square, which is the measure of their size that a wrong unit
   * multiplies.
   */
  double rootMeanSquare() {
    return Math.hypot(mean, std);
  }

  /**
   * Returns the values' root mean square distance from the mean of {@code other}, in standard
   * deviations of {@code other}.
   */
  double standardizedDistanceFrom(Moments other) {
    return Math.hypot(mean - other.mean, std) / other.std;
  }

  /**
   * Returns the Bhattacharyya distance between two Gaussians with these moments. It is 0.25 where
   * one is three times as wide, or where they lie 1.4 deviations apart.
   */
  double bhattacharyyaDistance(Moments other) {
    double variances = std * std + other.std * other.std;
    double gap = mean - other.mean;
    return gap * gap / (4 * variances) + Math.log(variances / (2 * std * other.std)) / 2;
  }

  /** Returns whether this mean and standard deviation are those of values that are all 0 or 1. */
  boolean areConsistentWithBinaryValues() {
    return mean > 0 && Math.abs(std * std - mean * (1 - mean)) < 0.01 * std * std;
  }

  @Override
  public String toString() {
    return "mean " + formatThreeDigits(mean) + " and deviation " + formatThreeDigits(std);
  }

  /** Formats a number with three significant digits, for a message. */
  static String formatThreeDigits(double number) {
    if (!Double.isFinite(number)) {
      return Double.toString(number);
    }
    BigDecimal digits = new BigDecimal(number, new MathContext(3)).stripTrailingZeros();
    return Math.abs(number) < 1e7 && digits.scale() < 9
        ? digits.toPlainString()
        : digits.toString();
  }
}
