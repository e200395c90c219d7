package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertTrue;

import com.sun.management.ThreadMXBean;
import java.lang.management.ManagementFactory;
import java.time.Instant;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Tests how much heap memory calls and runners allocate. */
class FootprintTest {
  private static final ThreadMXBean THREADS = (ThreadMXBean) ManagementFactory.getThreadMXBean();

  /**
   * Asserts that the work allocates at most {@code limit} bytes once warm. It repeats the work,
   * because the Vector API allocates until the JIT has compiled it.
   */
  private static void assertAllocatesAtMost(long limit, Runnable work) {
    Instant deadline = Instant.now().plusSeconds(60);
    long allocated;
    do {
      long before = THREADS.getCurrentThreadAllocatedBytes();
      work.run();
      allocated = THREADS.getCurrentThreadAllocatedBytes() - before;
    } while (allocated > limit && Instant.now().isBefore(deadline));
    assertTrue(allocated <= limit, "It allocates " + allocated + " bytes");
  }

  @ParameterizedTest
  @EnumSource(names = {"GAUSSIAN", "DICT", "OPTIONAL_MASK", "OBSERVED_MASK", "REWARDED"})
  void getActionIntoAllocatesNothing(Fixture fixture) {
    PolicyRunner runner = fixture.sharedPolicy(Engine.JAVA).newRunner();
    float[] narrow = fixture.observation(0);
    double[] wide = fixture.observationAsDoubles(0);
    boolean[] mask = fixture.hasRecordedArray("mask") ? fixture.mask(0) : null;
    float[] action = new float[runner.policy().actionSpace().size()];
    Runnable episode =
        () -> {
          runner.reset();
          runner.getActionInto(narrow, action);
          runner.reward(1);
          runner.getActionInto(wide, action);
          if (mask != null) {
            runner.getActionInto(narrow, mask, action);
          }
        };
    assertAllocatesAtMost(0, episode);
  }

  @ParameterizedTest
  @EnumSource(names = {"GAUSSIAN", "OPTIONAL_MASK", "REWARDED"})
  void getActionsIntoAllocatesNothingAsTheGroupShrinks(Fixture fixture) {
    Policy policy = fixture.sharedPolicy(Engine.JAVA);
    Runnable[] ticks = {
      newBatchStep(fixture, policy, 1100),
      newBatchStep(fixture, policy, 37),
      newBatchStep(fixture, policy, 1)
    };
    assertAllocatesAtMost(
        0,
        () -> {
          for (Runnable tick : ticks) {
            tick.run();
          }
        });
  }

  private static Runnable newBatchStep(Fixture fixture, Policy policy, int size) {
    List<PolicyRunner> agents = Stream.generate(policy::newRunner).limit(size).toList();
    float[][] narrow = new float[size][policy.observationSpace().size()];
    double[][] wide = new double[size][policy.observationSpace().size()];
    boolean[][] masks = new boolean[size][];
    Arrays.fill(masks, fixture.hasRecordedArray("mask") ? fixture.mask(0) : null);
    float[][] actions = new float[size][policy.actionSpace().size()];
    return () -> {
      policy.getActionsInto(agents, narrow, actions);
      for (int i = 0; i < size; i++) {
        agents.get(i).reward(1);
      }
      if (masks[0] != null) {
        policy.getActionsInto(agents, wide, masks, actions);
      }
      if (!policy.isStateful()) {
        policy.getActionsInto(wide, actions);
      }
    };
  }

  @EachEngine
  void aRunnerTakesLittleBeyondItsState(Engine engine) {
    Policy policy = Fixture.GAUSSIAN.sharedPolicy(engine);
    PolicyRunner[] kept = new PolicyRunner[1];
    assertAllocatesAtMost(200, () -> kept[0] = policy.newRunner());
  }
}
