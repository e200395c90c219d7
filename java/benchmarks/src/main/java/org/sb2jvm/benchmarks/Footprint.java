package org.sb2jvm.benchmarks;

import com.sun.management.ThreadMXBean;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Path;
import java.util.stream.IntStream;
import org.sb2jvm.Engine;
import org.sb2jvm.Policy;
import org.sb2jvm.PolicyRunner;

/**
 * Measures a policy's memory use and scaling. Its argument is a model's folder. It prints the bytes
 * that a warm call allocates, the bytes of one more runner, and how many times as many calls two
 * threads make as one.
 */
public final class Footprint {
  private static final ThreadMXBean THREADS = (ThreadMXBean) ManagementFactory.getThreadMXBean();
  private static final int RUNNERS = 100;
  private static final int ROUNDS = 7;
  private static final long ROUND_NANOS = 100_000_000;

  private Footprint() {}

  public static void main(String[] args) throws IOException {
    Path folder = Path.of(args[0]);
    try (Policy policy = Policy.load(folder.resolve("policy.onnx"), Engine.JAVA)) {
      float[][] observations = Observations.read(folder, policy.observationSpace().size());
      double alone = 0;
      double together = 0;
      for (int round = 0; round < ROUNDS; round++) {
        alone = Math.max(alone, passesPerMicrosecond(policy, observations, 1));
        together = Math.max(together, passesPerMicrosecond(policy, observations, 2));
      }
      Runnable pass = newPassOverObservations(policy, observations);
      pass.run();
      long call = bytesAllocatedBy(pass) / observations.length;
      PolicyRunner[] runners = new PolicyRunner[RUNNERS];
      long runner = bytesAllocatedBy(() -> fillWithRunners(runners, policy)) / RUNNERS;
      System.out.println(call + " " + runner + " " + together / alone);
    }
  }

  private static double passesPerMicrosecond(Policy policy, float[][] observations, int threads) {
    return IntStream.range(0, threads)
        .parallel()
        .mapToDouble(
            thread ->
                1
                    / Stopwatch.meanMicrosPerPass(
                        newPassOverObservations(policy, observations),
                        ROUND_NANOS,
                        System::nanoTime))
        .sum();
  }

  private static Runnable newPassOverObservations(Policy policy, float[][] observations) {
    Subject subject = new LibrarySubject(policy, 1, false);
    return () -> {
      for (float[] observation : observations) {
        subject.act(observation);
      }
    };
  }

  private static void fillWithRunners(PolicyRunner[] runners, Policy policy) {
    for (int i = 0; i < runners.length; i++) {
      runners[i] = policy.newRunner();
    }
  }

  private static long bytesAllocatedBy(Runnable work) {

    long thread = Thread.currentThread().getId();
    long before = THREADS.getThreadAllocatedBytes(thread);
    work.run();
    return THREADS.getThreadAllocatedBytes(thread) - before;
  }
}
