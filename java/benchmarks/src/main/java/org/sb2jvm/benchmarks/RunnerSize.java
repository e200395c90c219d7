package org.sb2jvm.benchmarks;

import com.sun.management.ThreadMXBean;
import java.lang.management.ManagementFactory;
import java.nio.file.Path;
import org.sb2jvm.Engine;
import org.sb2jvm.Policy;
import org.sb2jvm.PolicyRunner;

/**
 * Prints the bytes that one more runner allocates, up to its first action. Takes an engine and a
 * model's folder.
 */
public final class RunnerSize {
  private static final int RUNNERS = 100;

  private RunnerSize() {}

  public static void main(String[] args) {
    ThreadMXBean threads = ManagementFactory.getPlatformMXBean(ThreadMXBean.class);
    long thread = Thread.currentThread().getId();
    try (Policy policy = Policy.load(Path.of(args[1], "policy.onnx"), Engine.valueOf(args[0]))) {
      float[] observation = new float[policy.observationSpace().size()];
      float[] action = policy.newRunner().getAction(observation);
      long before = threads.getThreadAllocatedBytes(thread);
      for (int i = 0; i < RUNNERS; i++) {
        PolicyRunner runner = policy.newRunner();
        runner.getActionInto(observation, action);
      }
      System.out.println((threads.getThreadAllocatedBytes(thread) - before) / RUNNERS);
    }
  }
}
