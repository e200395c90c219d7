package org.sb2jvm.benchmarks;

import java.io.IOException;
import java.nio.file.Path;

/**
 * Measures start-up. The arguments are a {@link Subject}'s name, a model's folder and the size of
 * an observation.
 *
 * <p>It prints the milliseconds from load to the first action, and to the thousandth. Then it
 * prints the megabytes by which the heap has grown when the kernels are warm, which is all that was
 * allocated if no collector runs.
 */
public final class ColdStart {
  private static final int CALLS = 1000;

  private ColdStart() {}

  public static void main(String[] args) throws IOException, InterruptedException {
    Path folder = Path.of(args[1]);
    float[][] observations = Observations.read(folder, Integer.parseInt(args[2]));
    long heap = usedHeap();
    long start = System.nanoTime();
    try (Subject subject = Subject.open(args[0], folder, 1)) {
      subject.act(observations[0]);
      long first = System.nanoTime();
      for (int call = 1; call < CALLS; call++) {
        subject.act(observations[call % observations.length]);
      }
      long last = System.nanoTime();
      Stopwatch.awaitVectorWarmUp();
      double megabytes = (usedHeap() - heap) / 1e6;
      System.out.println((first - start) / 1e6 + " " + (last - start) / 1e6 + " " + megabytes);
    }
  }

  private static long usedHeap() {
    return Runtime.getRuntime().totalMemory() - Runtime.getRuntime().freeMemory();
  }
}
