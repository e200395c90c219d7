package org.sb2jvm.benchmarks;

import java.lang.management.ManagementFactory;
import java.util.function.LongSupplier;

/** Measures how long one pass of a policy over the benchmark's observations takes. */
final class Stopwatch {
  private Stopwatch() {}

  /** Returns this thread's processor time, which stands still while other programs run. */
  static long threadCpuNanos() {
    return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
  }

  /**
   * Repeats a pass over the observations for at least {@code nanos} nanoseconds, and returns the
   * mean time of a pass in microseconds.
   */
  static double meanMicrosPerPass(Runnable pass, long nanos, LongSupplier clock) {
    long start = clock.getAsLong();
    long elapsed = 0;
    int passes = 0;
    while (elapsed < nanos) {
      // Reading the clock takes longer than a short pass over the observations, so more and more
      // passes run between two readings.
      for (int more = 1 + passes / 8; more > 0; more--) {
        pass.run();
        passes++;
      }
      elapsed = clock.getAsLong() - start;
    }
    return elapsed / 1e3 / passes;
  }

  /** Waits until the JIT has compiled the Vector API's kernels, if this JVM uses them. */
  static void awaitVectorWarmUp() throws InterruptedException {
    for (Thread thread : Thread.getAllStackTraces().keySet()) {
      if (thread.getName().equals("sb2jvm-warm-up")) {
        thread.join();
      }
    }
  }
}
