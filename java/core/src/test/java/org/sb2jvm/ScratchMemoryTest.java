package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertSame;

import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.function.BooleanSupplier;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/**
 * Tests that scratch memory grows only with the number of concurrent calls, and is freed
 * afterwards.
 */
@Timeout(60)
class ScratchMemoryTest {
  private static final Fixture FIXTURE = Fixture.GAUSSIAN;
  private static final int PROCESSORS = Runtime.getRuntime().availableProcessors();
  private static final int SURPLUS = 20;

  private static void collectGarbageUntil(BooleanSupplier done) throws InterruptedException {
    while (!done.getAsBoolean()) {
      System.gc();
      Thread.sleep(10);
    }
  }

  /**
   * Acquires many sets of call buffers at once, as a burst of interrupted threads does, releases
   * them, and returns weak references to them.
   */
  private static List<WeakReference<CallBuffers>> acquireAndReleaseManyBuffers(Policy policy) {
    List<CallBuffers> held = new ArrayList<>();
    while (held.size() < PROCESSORS + SURPLUS) {
      held.add(policy.pool.acquire(CallMode.ACT));
    }
    held.forEach(policy.pool::release);
    return held.stream().map(WeakReference::new).toList();
  }

  @EachEngine
  void manyConcurrentCallsLeaveOneSetOfBuffersPerProcessor(Engine engine) throws Exception {
    try (Policy policy = FIXTURE.loadNewPolicy(engine)) {
      List<WeakReference<CallBuffers>> sets = acquireAndReleaseManyBuffers(policy);
      collectGarbageUntil(
          () -> sets.stream().filter(buffers -> buffers.get() != null).count() == PROCESSORS);
      CallBuffers next = policy.pool.acquire(CallMode.ACT);
      policy.pool.release(next);
      assertSame(sets.get(0).get(), next);
      acquireAndReleaseManyBuffers(policy);
      FIXTURE.replayAndAssertActions(policy.newRunner());
    }
  }

  @Test
  void aNativeEvaluatorIsClosedWithItsBuffersOrItsPolicy() throws Exception {
    PausingBackend backend = new PausingBackend(FIXTURE, Engine.ONNX_RUNTIME);
    try (Policy policy = backend.newPolicy()) {
      acquireAndReleaseManyBuffers(policy);
      collectGarbageUntil(() -> backend.evaluatorCloses.get() == SURPLUS);
    }
    assertEquals(PROCESSORS + SURPLUS, backend.evaluatorCloses.get());
  }

  /**
   * Tests that threads which sample from one runner do not wait for each other, since a waiting
   * thread would hold its buffers all the while.
   */
  @Test
  void threadsSampleFromOneRunnerWithoutWaiting() throws Exception {
    PausingBackend backend = new PausingBackend(FIXTURE, Engine.JAVA);
    try (Policy policy = backend.newPolicy()) {
      PolicyRunner runner = policy.newRunner(1);
      List<CompletableFuture<float[]>> calls = new ArrayList<>();
      for (int i = 0; i < 3; i++) {
        calls.add(
            CompletableFuture.supplyAsync(
                () -> runner.sampleAction(FIXTURE.observation(0)),
                task -> new Thread(task).start()));
      }
      try {
        backend.entered.acquire(calls.size());
      } finally {
        backend.resume.countDown();
      }
      PolicyRunner alone = FIXTURE.sharedPolicy(Engine.JAVA).newRunner(1);
      Set<String> inTurn = new HashSet<>();
      Set<String> atOnce = new HashSet<>();
      for (CompletableFuture<float[]> call : calls) {
        inTurn.add(Arrays.toString(alone.sampleAction(FIXTURE.observation(0))));
        atOnce.add(Arrays.toString(call.join()));
      }
      assertEquals(calls.size(), inTurn.size());
      assertEquals(inTurn, atOnce);
    }
  }

  @Test
  void aBatchKeepsNoReferenceToTheCallersObjects() throws Exception {
    Policy policy = Fixture.RECURRENT.sharedPolicy(Engine.JAVA);
    List<WeakReference<Object>> given = stepOnceAndWeaklyReferenceArguments(policy);
    collectGarbageUntil(() -> given.stream().allMatch(each -> each.get() == null));
    Fixture.RECURRENT.replayAndAssertActions(policy.newRunner());
  }

  private static List<WeakReference<Object>> stepOnceAndWeaklyReferenceArguments(Policy policy) {
    PolicyRunner agent = policy.newRunner();
    float[] observation = Fixture.RECURRENT.observation(0);
    float[] action = policy.getActions(List.of(agent), new float[][] {observation})[0];
    return List.of(agent, agent.agentState.state, observation, action).stream()
        .map(WeakReference<Object>::new)
        .toList();
  }
}
