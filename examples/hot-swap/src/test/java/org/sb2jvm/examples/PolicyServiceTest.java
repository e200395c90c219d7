package org.sb2jvm.examples;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.sb2jvm.Policy;
import org.sb2jvm.PolicyException;
import org.sb2jvm.PolicyRunner;
import org.sb2jvm.Space;
import org.sb2jvm.env.Environment;
import org.sb2jvm.env.Step;

@Timeout(60)
class PolicyServiceTest {
  private static final Path FIRST = export("gaussian");
  private static final Path SECOND = export("squashed");
  private static final float[] OBSERVATION = {1, 0, -1, 0.5f, 0, 0, 2};

  private static Path export(String fixture) {
    return Path.of(System.getProperty("fixtures"), fixture, "plain.onnx");
  }

  private static String actionOf(Path export) {
    try (PolicyRunner runner = PolicyRunner.load(export)) {
      return Arrays.toString(runner.getAction(OBSERVATION));
    }
  }

  private static String ask(PolicyService service) {
    return Arrays.toString(service.getAction(OBSERVATION));
  }

  @Test
  void everyRequestDuringUpdatesGetsOnePolicysAction() throws Exception {
    ExecutorService executor = Executors.newCachedThreadPool();
    Set<String> answers = ConcurrentHashMap.newKeySet();
    List<Future<?>> clients = new ArrayList<>();
    try (PolicyService service = new PolicyService(FIRST, new Imitation(), 0)) {
      for (int i = 0; i < 4; i++) {
        clients.add(
            executor.submit(
                () -> {
                  while (!Thread.currentThread().isInterrupted()) {
                    answers.add(ask(service));
                  }
                }));
      }
      for (int updates = 0; updates < 100 || answers.size() < 2; updates++) {
        Path next = updates % 2 == 0 ? SECOND : FIRST;
        service.update(next);
        assertEquals(actionOf(next), ask(service));
      }
      executor.shutdownNow();
      for (Future<?> client : clients) {
        client.get();
      }
    }
    assertEquals(Set.of(actionOf(FIRST), actionOf(SECOND)), answers);
  }

  @Test
  void aRefusedUpdateLeavesTheOldPolicyServing() {
    PolicyService service = new PolicyService(FIRST, new Imitation(), 1);
    service.update(FIRST);
    assertThrows(IllegalArgumentException.class, () -> service.update(SECOND));
    assertThrows(IllegalArgumentException.class, () -> service.update(export("categorical")));
    assertThrows(PolicyException.class, () -> service.update(export("absent")));
    assertEquals(actionOf(FIRST), ask(service));
    service.close();
    assertThrows(IllegalStateException.class, () -> ask(service));
  }

  /**
   * This environment has episodes of one step, which pays 1 if the action equals the first
   * policy's.
   */
  private static final class Imitation implements Environment {
    private final Policy first = Policy.load(FIRST);
    private final double[] observation = new double[OBSERVATION.length];

    @Override
    public Space observationSpace() {
      return first.observationSpace();
    }

    @Override
    public Space actionSpace() {
      return first.actionSpace();
    }

    @Override
    public double[] reset(long seed) {
      return observation;
    }

    @Override
    public Step step(float[] action) {
      boolean same = Arrays.equals(action, first.newRunner().getAction(observation));
      return new Step(observation, same ? 1 : 0, true, false);
    }
  }
}
