package org.sb2jvm.benchmarks;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.LongSupplier;

/**
 * Times subjects against each other. They take turns in short rounds, so that a slow moment of the
 * machine falls on all of them, and each one's fastest round counts.
 *
 * <p>The arguments are the milliseconds of each warm-up, the count of rounds, and the races. A race
 * is {@code folder:subject/rows,subject/rows}. It prints a line of the microseconds that each
 * subject takes for one row.
 */
public final class Race {
  private static final long ROUND_NANOS = 2_000_000;

  /** Native code needs no JIT, so the peer's warm-up is this many times shorter. */
  private static final int PEER_SHARE = 8;

  private Race() {}

  public static void main(String[] args) throws IOException, InterruptedException {
    long warmUpNanos = Long.parseLong(args[0]) * 1_000_000;
    int rounds = Integer.parseInt(args[1]);
    for (String race : Arrays.copyOfRange(args, 2, args.length)) {
      String[] parts = race.split(":");
      List<Entrant> entrants = new ArrayList<>();
      for (String entry : parts[1].split(",")) {
        entrants.add(new Entrant(Path.of(parts[0]), entry));
      }
      Stopwatch.awaitKernels();
      for (Entrant entrant : entrants) {
        boolean isPeer = entrant.subject instanceof Peer;
        Stopwatch.time(
            entrant.pass, isPeer ? warmUpNanos / PEER_SHARE : warmUpNanos, entrant.clock);
      }
      for (int round = 0; round < rounds; round++) {
        entrants.forEach(Entrant::runRound);
      }
      for (Entrant entrant : entrants) {
        System.out.print(entrant.fastest + " ");
        entrant.subject.close();
      }
      System.out.println();
    }
  }

  /** Holds a subject, its observations and its fastest round. */
  private static final class Entrant {
    final Subject subject;
    final Runnable pass;
    final LongSupplier clock;
    final int rowsInPass;
    double fastest = Double.POSITIVE_INFINITY;

    Entrant(Path folder, String entry) throws IOException {
      int rows = Integer.parseInt(entry.split("/")[1]);
      subject = Subject.open(entry.split("/")[0], folder, rows);
      float[][] observations = Observations.read(folder, subject.observationSize());
      float[][][] batches = Observations.batches(observations, rows);
      pass = rows == 1 ? () -> actOnEach(batches) : () -> actOnBatches(batches);
      // TensorFlow may hand its work to other threads, so it is timed by the wall clock.
      clock = entry.startsWith("TENSORFLOW") ? System::nanoTime : Stopwatch::threadNanos;
      rowsInPass = batches.length * rows;
    }

    private void actOnEach(float[][][] batches) {
      for (float[][] batch : batches) {
        subject.act(batch[0]);
      }
    }

    private void actOnBatches(float[][][] batches) {
      for (float[][] batch : batches) {
        subject.act(batch);
      }
    }

    void runRound() {
      // An untimed pass refills the caches, so that no subject gains from the one that ran before.
      pass.run();
      fastest = Math.min(fastest, Stopwatch.time(pass, ROUND_NANOS, clock) / rowsInPass);
    }
  }
}
