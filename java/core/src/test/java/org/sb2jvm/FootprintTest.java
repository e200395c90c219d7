package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.sun.management.ThreadMXBean;
import java.lang.management.ManagementFactory;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** The heap that calls and runners take. */
class FootprintTest {
  private static final ThreadMXBean THREADS = (ThreadMXBean) ManagementFactory.getThreadMXBean();

  /** Returns the least that a run of the work allocates, which leaves out warming up. */
  private static long allocation(Runnable work) {
    long least = Long.MAX_VALUE;
    for (int attempt = 0; attempt < 20_000 && least > 0; attempt++) {
      long before = THREADS.getCurrentThreadAllocatedBytes();
      work.run();
      least = Math.min(least, THREADS.getCurrentThreadAllocatedBytes() - before);
    }
    return least;
  }

  @ParameterizedTest
  @EnumSource(names = {"GAUSSIAN", "DICT", "OPTIONAL_MASK", "OBSERVED_MASK", "REWARDED"})
  void getActionIntoAllocatesNothing(Fixture fixture) {
    PolicyRunner runner = fixture.policy(Engine.JAVA).newRunner();
    float[] narrow = fixture.observation(0);
    double[] wide = fixture.wideObservation(0);
    boolean[] mask = fixture.has("mask") ? fixture.mask(0) : null;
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
    assertEquals(0, allocation(episode));
  }

  @EachEngine
  void aRunnerTakesLittleBeyondItsState(Engine engine) {
    Policy policy = Fixture.GAUSSIAN.policy(engine);
    PolicyRunner[] kept = new PolicyRunner[1];
    assertTrue(allocation(() -> kept[0] = policy.newRunner()) < 200);
  }
}
