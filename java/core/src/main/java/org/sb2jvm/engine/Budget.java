package org.sb2jvm.engine;

/**
 * Counts a graph's memory and arithmetic during planning, and enforces the limits that {@link
 * Program#plan} states, so that a small file cannot ask for all of a JVM's memory or time. The
 * Python exporter applies the same rules to the graph's shapes.
 */
final class Budget {
  /**
   * A graph's operators may read and write this many numbers in all, plus one for each byte of the
   * file.
   */
  static final long MAX_NUMBERS = 1L << 26;

  /**
   * A graph's matrix products and pooling may take this many multiplications and comparisons in
   * all.
   */
  static final long MAX_WORK = 1L << 34;

  /**
   * A layer's weights count as shared, as a convolution's are, if the layer applies them at this
   * many positions or more.
   */
  private static final int MIN_POSITIONS_SHARING_WEIGHTS = 8;

  private final long numberLimit;
  private long numbers;
  private double work;
  private long sharedWeightWork;

  Budget(int fileBytes) {
    this.numberLimit = MAX_NUMBERS + fileBytes;
  }

  /**
   * Adds the numbers that an operator reads or writes to the graph's total, and throws if the total
   * passes the limit.
   */
  void chargeNumbersReadOrWritten(long more) {
    requireRoomForNumbers(more);
    numbers += more;
  }

  /**
   * Throws if {@code more} further numbers would pass the graph's memory limit, before any memory
   * is allocated for them. It does not add them to the total.
   */
  void requireRoomForNumbers(long more) {
    if (!hasRoomForNumbers(more)) {
      throw new UnsupportedModelException(
          "the graph passes the limit of " + numberLimit + " numbers");
    }
  }

  boolean hasRoomForNumbers(long more) {
    return numbers + more <= numberLimit;
  }

  /**
   * Adds a matrix product's multiplications to the graph's total. The product is computed once at
   * each of {@code positions} positions.
   */
  void chargeMatrixProductOperations(int positions, long operationsEach) {
    chargeOperations(positions, operationsEach);
    if (positions >= MIN_POSITIONS_SHARING_WEIGHTS) {
      sharedWeightWork += positions * operationsEach;
    }
  }

  long operationCount() {
    return (long) work;
  }

  long sharedWeightOperations() {
    return sharedWeightWork;
  }

  /**
   * Adds multiplications or comparisons to the graph's total, and throws if the total passes the
   * limit.
   */
  void chargeOperations(int outputs, long operationsEach) {
    work += (double) outputs * operationsEach;
    if (work > MAX_WORK) {
      throw new UnsupportedModelException(
          "the graph passes the limit of " + MAX_WORK + " operations");
    }
  }
}
