package org.sb2jvm.benchmarks;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.LongSupplier;

/**
 * Times several ways to run a policy, called subjects, against each other. They take turns in short
 * rounds, so that a slow moment of the machine falls on all of them, and each one's fastest round
 * counts.
 *
 * <p>The arguments are the milliseconds of each warm-up, the count of rounds, and the races. A race
 * is {@code folder:subject/rows,subject/rows}. It prints a line of the microseconds that each
 * subject takes for one row.
 */
public final class Race {
  private static final long ROUND_NANOS = 2_000_000;

  /**
   * Direct ONNX Runtime calls need no JIT compilation, so their warm-up is this many times shorter.
   */
  private static final int NATIVE_WARM_UP_DIVISOR = 8;

  private Race() {}

  public static void main(String[] args) throws IOException, InterruptedException {
    long warmUpNanos = Long.parseLong(args[0]) * 1_000_000;
    int rounds = Integer.parseInt(args[1]);
    for (String race : Arrays.copyOfRange(args, 2, args.length)) {
      String[] parts = race.split(":");
      List<TimedSubject> entrants = new ArrayList<>();
      for (String entry : parts[1].split(",")) {
        entrants.add(new TimedSubject(Path.of(parts[0]), entry));
      }
      Stopwatch.awaitVectorWarmUp();
      for (TimedSubject entrant : entrants) {
        boolean isPeer = entrant.subject instanceof DirectOnnxRuntimeSubject;
        Stopwatch.meanMicrosPerPass(
            entrant.pass,
            isPeer ? warmUpNanos / NATIVE_WARM_UP_DIVISOR : warmUpNanos,
            entrant.clock);
      }
      for (int round = 0; round < rounds; round++) {
        entrants.forEach(TimedSubject::timeOneRound);
      }
      for (TimedSubject entrant : entrants) {
        System.out.print(entrant.fastest + " ");
        entrant.subject.close();
      }
      System.out.println();
    }
  }

  /**
   * Holds one way to run a policy, the observations that it is timed on, and its fastest time so
   * far.
   */
  private static final class TimedSubject {
    final Subject subject;
    final Runnable pass;
    final LongSupplier clock;
    final int rowsInPass;
    double fastest = Double.POSITIVE_INFINITY;

    TimedSubject(Path folder, String entry) throws IOException {
      int rows = Integer.parseInt(entry.split("/")[1]);
      subject = Subject.open(entry.split("/")[0], folder, rows);
      float[][] observations = Observations.read(folder, subject.observationSize());
      float[][][] batches = Observations.splitIntoBatches(observations, rows);
      pass = rows == 1 ? () -> actOnSingleRows(batches) : () -> actOnBatches(batches);
      // TensorFlow may hand its work to other threads, so it is timed by the wall clock.
      clock = entry.startsWith("TENSORFLOW") ? System::nanoTime : Stopwatch::threadCpuNanos;
      rowsInPass = batches.length * rows;
    }

    private void actOnSingleRows(float[][][] batches) {
      for (float[][] batch : batches) {
        subject.act(batch[0]);
      }
    }

    private void actOnBatches(float[][][] batches) {
      for (float[][] batch : batches) {
        subject.act(batch);
      }
    }

    void timeOneRound() {
      // An untimed pass first refills the processor's caches, so that no timing depends on which
      // implementation ran before.
      pass.run();
      fastest =
          Math.min(fastest, Stopwatch.meanMicrosPerPass(pass, ROUND_NANOS, clock) / rowsInPass);
    }
  }
}
