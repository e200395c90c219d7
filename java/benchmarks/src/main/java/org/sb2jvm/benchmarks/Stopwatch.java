package org.sb2jvm.benchmarks;

/** A quick timer, for where a JMH fork for each measurement would take hours. */
final class Stopwatch {
  private static final long SHORTEST_BURST_NANOS = 200_000;

  private Stopwatch() {}

  /** Repeats a call for so long, and returns its time in the fastest burst, in microseconds. */
  static double fastest(long nanos, Runnable call) {
    long end = System.nanoTime() + nanos;
    double best = Double.POSITIVE_INFINITY;
    int calls = 1;
    do {
      long start = System.nanoTime();
      for (int i = 0; i < calls; i++) {
        call.run();
      }
      long burst = System.nanoTime() - start;
      best = Math.min(best, burst / 1e3 / calls);
      calls *= burst < SHORTEST_BURST_NANOS ? 2 : 1;
    } while (System.nanoTime() < end);
    return best;
  }
}
