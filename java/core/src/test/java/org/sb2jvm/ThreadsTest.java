package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.sb2jvm.MessageAssertions.assertRefused;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** Tests sharing policies and runners between threads, and closing them. */
@Timeout(60)
class ThreadsTest {
  private static final int THREADS = 8;

  private final ExecutorService executor = Executors.newCachedThreadPool();

  @AfterEach
  void stopThreads() {
    executor.shutdownNow();
  }

  private List<Future<?>> startThreads(int threads, int repeats, Runnable work) {
    List<Future<?>> started = new ArrayList<>();
    for (int i = 0; i < threads; i++) {
      started.add(
          executor.submit(
              () -> {
                for (int repeat = 0; repeat < repeats; repeat++) {
                  work.run();
                }
              }));
    }
    return started;
  }

  private static void awaitThreads(List<Future<?>> started) throws Exception {
    for (Future<?> future : started) {
      future.get();
    }
  }

  /**
   * Returns how often each thread repeats its work. The Java engine needs more calls than the
   * native engines before its threads overlap.
   */
  private static int repeatsPerThread(Engine engine) {
    return engine == Engine.JAVA ? 200 : 10;
  }

  @EachEngine
  void threadsShareAStatelessRunner(Engine engine) throws Exception {
    Fixture fixture = Fixture.OPTIONAL_MASK;
    PolicyRunner runner = fixture.sharedPolicy(engine).newRunner();
    awaitThreads(
        startThreads(
            THREADS, repeatsPerThread(engine), () -> fixture.replayAndAssertActions(runner)));
  }

  @EachEngine
  void threadsShareAStatefulPolicy(Engine engine) throws Exception {
    Policy policy = Fixture.RECURRENT.sharedPolicy(engine);
    awaitThreads(
        startThreads(
            THREADS,
            repeatsPerThread(engine),
            () -> Fixture.RECURRENT.replayAndAssertActions(policy.newRunner())));
  }

  @Test
  void threadsThatSampleFromOneRunnerShareItsStream() throws Exception {
    Policy policy = Fixture.SQUASHED.sharedPolicy(Engine.JAVA);
    assertEquals(
        distinctSampledActions(policy, 1, THREADS * 1000),
        distinctSampledActions(policy, THREADS, 1000));
  }

  @Test
  void threadsStepTheirOwnAgentsOfOnePolicy() throws Exception {
    Fixture fixture = Fixture.RECURRENT;
    Policy policy = fixture.sharedPolicy(Engine.JAVA);
    Runnable episode =
        () -> {
          List<PolicyRunner> agents = List.of(policy.newRunner(), policy.newRunner());
          for (int row = 0; row < 5; row++) {
            float[][] observations = {fixture.observation(row), fixture.observation(row)};
            fixture.assertAction(row, policy.getActions(agents, observations)[1]);
          }
        };
    awaitThreads(startThreads(THREADS, 200, episode));
  }

  private Set<String> distinctSampledActions(Policy policy, int threads, int each)
      throws Exception {
    PolicyRunner runner = policy.newRunner(1);
    Set<String> seen = ConcurrentHashMap.newKeySet();
    awaitThreads(
        startThreads(
            threads, each, () -> seen.add(Arrays.toString(runner.sampleAction(new float[7])))));
    return seen;
  }

  @EachEngine
  void overlappingCallsOnAStatefulRunnerThrow(Engine engine) throws Exception {
    Fixture fixture = Fixture.RECURRENT;
    PausingBackend backend = new PausingBackend(fixture, engine);
    try (Policy policy = backend.newPolicy()) {
      PolicyRunner runner = policy.newRunner();
      Future<float[]> running = executor.submit(() -> runner.getAction(fixture.observation(0)));
      backend.entered.acquire();
      assertRefused(
          IllegalStateException.class,
          () -> fixture.replayAndAssertActions(runner, 1, 2),
          "overlapped");
      assertRefused(IllegalStateException.class, runner::reset, "overlapped");
      assertRefused(
          IllegalStateException.class,
          () -> policy.getActions(List.of(runner), new float[][] {fixture.observation(1)}),
          "overlapped");
      backend.resume.countDown();
      fixture.assertAction(0, running.get());
      fixture.replayAndAssertActions(runner, 1, fixture.rowCount());
    }
  }

  @EachEngine
  void everyCloseWaitsForARunningCall(Engine engine) throws Exception {
    Fixture fixture = Fixture.GAUSSIAN;
    PausingBackend backend = new PausingBackend(fixture, engine);
    Policy policy = backend.newPolicy();
    Future<float[]> running =
        executor.submit(() -> policy.newRunner().getAction(fixture.observation(0)));
    backend.entered.acquire();
    List<Future<?>> closing = startThreads(2, 1, policy::close);
    for (Future<?> close : closing) {
      assertThrows(TimeoutException.class, () -> close.get(50, TimeUnit.MILLISECONDS));
    }
    backend.resume.countDown();
    fixture.assertAction(0, running.get());
    awaitThreads(closing);
    assertEquals(1, backend.closes.get());
  }

  @EachEngine
  void closingUnderLoadEndsEachThreadCleanly(Engine engine) throws Exception {
    Fixture fixture = Fixture.GAUSSIAN;
    Policy policy = fixture.loadNewPolicy(engine);
    PolicyRunner runner = policy.newRunner();
    CountDownLatch busy = new CountDownLatch(2 * THREADS);
    Runnable untilClosed =
        () -> {
          while (true) {
            fixture.replayAndAssertActions(runner);
            busy.countDown();
          }
        };
    List<Future<?>> threads =
        startThreads(
            THREADS,
            1,
            () -> assertRefused(IllegalStateException.class, untilClosed::run, "closed"));
    busy.await();
    policy.close();
    awaitThreads(threads);
  }

  @EachEngine
  void onlyARunnerThatLoadedItsPolicyClosesIt(Engine engine) {
    Fixture fixture = Fixture.GAUSSIAN;
    PolicyRunner owner = PolicyRunner.load(fixture.exportPath(engine), engine);
    Policy policy = owner.policy();
    PolicyRunner borrower = policy.newRunner();
    borrower.close();
    assertRefused(
        IllegalStateException.class,
        () -> fixture.replayAndAssertActions(borrower),
        "runner is closed");
    fixture.replayAndAssertActions(owner);

    PolicyRunner survivor = policy.newRunner();
    owner.close();
    owner.close();
    assertRefused(
        IllegalStateException.class,
        () -> fixture.replayAndAssertActions(survivor),
        "policy is closed");
    assertRefused(IllegalStateException.class, survivor::reset, "policy is closed");
    assertRefused(IllegalStateException.class, policy::newRunner, "policy is closed");
    assertRefused(IllegalStateException.class, () -> policy.getActions(new float[1][7]), "closed");
  }

  @Test
  void aDroppedPolicyFreesItsBackend() throws Exception {
    PausingBackend backend = new PausingBackend(Fixture.GAUSSIAN, Engine.ONNX_RUNTIME);
    assertTrue(backend.newPolicy().canSample());
    while (backend.closes.get() == 0) {
      System.gc();
      Thread.sleep(10);
    }
    assertEquals(1, backend.closes.get());
  }
}
