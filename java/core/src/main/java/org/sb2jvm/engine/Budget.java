package org.sb2jvm.engine;

/**
 * Holds a plan to the limits that {@link Program#plan} states, so that a small file cannot ask for
 * all of a JVM's memory or time. The exporter applies the same rules to the graph's shapes.
 */
final class Budget {
  /** The operators may read and write this many numbers, plus one for each byte of the file. */
  static final long MAX_NUMBERS = 1L << 26;

  /** Products and pools may take this many multiplications and comparisons. */
  static final long MAX_WORK = 1L << 34;

  /** A product's weights count as shared if it applies them at this many positions or more. */
  private static final int MANY_POSITIONS = 8;

  private final long numberLimit;
  private long numbers;
  private double work;
  private long sharedWeightWork;

  Budget(int fileBytes) {
    this.numberLimit = MAX_NUMBERS + fileBytes;
  }

  /** Counts numbers that an operator reads or writes. */
  void count(long more) {
    expect(more);
    numbers += more;
  }

  /**
   * Throws if that many more numbers would pass the limit, before any memory is allocated for them.
   * It does not count them.
   */
  void expect(long more) {
    if (!allows(more)) {
      throw new UnsupportedModelException(
          "the graph passes the limit of " + numberLimit + " numbers");
    }
  }

  boolean allows(long more) {
    return numbers + more <= numberLimit;
  }

  /** Counts the work of a product that is computed at each of so many positions. */
  void spendOnProduct(int positions, long operationsEach) {
    spend(positions, operationsEach);
    if (positions >= MANY_POSITIONS) {
      sharedWeightWork += positions * operationsEach;
    }
  }

  long work() {
    return (long) work;
  }

  long sharedWeightWork() {
    return sharedWeightWork;
  }

  /** Counts multiplications or comparisons, and refuses a graph that takes too many. */
  void spend(int outputs, long operationsEach) {
    work += (double) outputs * operationsEach;
    if (work > MAX_WORK) {
      throw new UnsupportedModelException(
          "the graph passes the limit of " + MAX_WORK + " operations");
    }
  }
}
