package org.sb2jvm.benchmarks;

/** Times passes over a model's observations. */
final class Stopwatch {
  private Stopwatch() {}

  /** Repeats a pass for at least so long, and returns its mean time in microseconds. */
  static double time(Runnable pass, long nanos) {
    long start = System.nanoTime();
    long elapsed;
    int passes = 0;
    do {
      pass.run();
      passes++;
      elapsed = System.nanoTime() - start;
    } while (elapsed < nanos);
    return elapsed / 1e3 / passes;
  }

  /** Waits until the Java engine has changed to the kernels that it keeps. */
  static void awaitKernels() throws InterruptedException {
    for (Thread thread : Thread.getAllStackTraces().keySet()) {
      if (thread.getName().equals("sb2jvm-warm-up")) {
        thread.join();
      }
    }
  }
}
