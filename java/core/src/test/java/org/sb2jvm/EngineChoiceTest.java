package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.sb2jvm.Checks.assertMentions;
import static org.sb2jvm.Checks.assertRefused;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

/**
 * Where no engine is named, large batches move to ONNX Runtime. The choice of an engine for a whole
 * network is tested in tests/graph/test_engine_rule.py, which exports large networks.
 */
class EngineChoiceTest {
  private static Policy loadUnnamed(Fixture fixture) {
    return Policy.load(fixture.export(Engine.JAVA));
  }

  /** Returns the size of the smallest batch that runs on ONNX Runtime. */
  private static int largeSize(Policy policy) {
    return IntStream.range(0, 1 << 20)
        .filter(size -> policy.engineFor(size) == Engine.ONNX_RUNTIME)
        .findFirst()
        .orElseThrow();
  }

  private static float[][] copies(float[] observation, int count) {
    float[][] rows = new float[count][];
    Arrays.fill(rows, observation);
    return rows;
  }

  private static List<PolicyRunner> newAgents(Policy policy, int count) {
    return IntStream.range(0, count).mapToObj(policy::newRunner).toList();
  }

  @ParameterizedTest
  @CsvSource({
    // The columns are the network, its work, the part with shared weights, and the fewest rows
    // without and with the Vector API.
    "no product at all, 0, 0, 2147483647, 2147483647",
    "24-64-64-4, 5888, 0, 23, 357",
    "11-256-256-3, 69120, 0, 16, 31",
    "376-400-300-17, 275500, 0, 8, 8",
    "Nature CNN, 9346048, 1806336, 2, 2",
    "a small board's convolutions, 61440, 34816, 16, 35",
    "a larger board's convolutions, 836000, 705000, 1, 3",
    "IMPALA, 30600000, 29500000, 1, 1",
  })
  void theRuleFollowsTheWorkAndTheKernels(
      String network, long work, long sharedWeightWork, int plainRows, int vectorRows) {
    assertEquals(plainRows, EngineRule.fewestNativeRows(work, sharedWeightWork, false), network);
    assertEquals(vectorRows, EngineRule.fewestNativeRows(work, sharedWeightWork, true), network);
  }

  /** This network is 6-64-64-4, so a row takes 4,736 multiply-adds. */
  @Test
  void aLoadedPolicyAppliesTheRuleToItsOwnWork() {
    try (Policy policy = loadUnnamed(Fixture.CATEGORICAL)) {
      assertEquals(policy.kernels() == Kernels.VECTOR ? 443 : 28, largeSize(policy));
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"RECURRENT", "REWARDED", "STACKED"})
  void agentsMoveBetweenTheEnginesAndGetTheTrainersActions(Fixture fixture) {
    try (Policy policy = loadUnnamed(fixture)) {
      assertEquals(Engine.JAVA, policy.engine());
      List<PolicyRunner> agents = newAgents(policy, largeSize(policy));
      for (int step = 0; step < 3; step++) {
        int row = step;
        agents.forEach(agent -> fixture.prepare(agent, row));
        // The second step splits the agents into two batches, which are small enough for Java.
        int split = step == 1 ? agents.size() / 2 : 0;
        for (var part : List.of(agents.subList(0, split), agents.subList(split, agents.size()))) {
          float[][] observations = copies(fixture.observation(row), part.size());
          for (float[] action : policy.getActions(part, observations)) {
            fixture.assertAction(row, action);
          }
        }
      }
      PolicyRunner restored = fixture.policy(Engine.JAVA).newRunner();
      restored.restoreState(agents.get(0).saveState());
      fixture.replay(restored, 3, fixture.rows());
      fixture.replay(agents.get(agents.size() - 1), 3, fixture.rows());
    }
  }

  /** The engines round differently, so a row's bits show which of them computed it. */
  @Test
  void theEngineThatIsReportedDoesTheWork() {
    Fixture fixture = Fixture.TANH;
    try (Policy policy = loadUnnamed(fixture)) {
      int large = largeSize(policy);
      for (int size : new int[] {large - 1, large}) {
        float[][] observations = new float[size][];
        Arrays.setAll(observations, row -> fixture.observation(row % fixture.rows()));
        float[][] actions = policy.getActions(observations);
        for (Engine engine : List.of(Engine.JAVA, Engine.ONNX_RUNTIME)) {
          float[][] named = fixture.policy(engine).getActions(observations);
          assertEquals(engine == policy.engineFor(size), Arrays.deepEquals(named, actions));
        }
      }
    }
  }

  @Test
  void aLargeBatchSamplesAsItsAgentsWouldAlone() {
    try (Policy policy = loadUnnamed(Fixture.SQUASHED)) {
      int size = largeSize(policy);
      float[] observation = Fixture.SQUASHED.observation(0);
      float[][] actions = policy.sampleActions(newAgents(policy, size), copies(observation, size));
      for (int seed = 0; seed < size; seed++) {
        assertArrayEquals(policy.newRunner(seed).sampleAction(observation), actions[seed], 1e-4f);
      }
    }
  }

  @Test
  void aLargeBatchRefusesWhatMayOverflow() {
    try (Policy policy = loadUnnamed(Fixture.TANH)) {
      float[][] observations = copies(Fixture.TANH.observation(0), largeSize(policy));
      observations[9] = new float[] {0, 0, 1e35f, -1e35f, 0};
      assertRefused(
          PolicyException.class, () -> policy.getActions(observations), "Row 9", "overflow");
    }
  }

  @EachEngine
  void aNamedEngineServesEveryBatchAlsoAfterSerializing(Engine engine) throws IOException {
    Policy policy = Fixture.GAUSSIAN.policy(engine);
    try (Policy copy = LoadingTest.roundTrip(policy, Policy.class)) {
      for (int size : new int[] {0, 1, Integer.MAX_VALUE}) {
        assertEquals(engine, policy.engineFor(size));
        assertEquals(engine, copy.engineFor(size));
      }
    }
    assertRefused(IllegalArgumentException.class, () -> policy.engineFor(-1), "-1");
  }

  @Test
  void aSerializedRunnerLeavesTheChoiceToTheLibrary() throws IOException {
    try (PolicyRunner runner = PolicyRunner.load(Fixture.RECURRENT.export(Engine.JAVA));
        PolicyRunner copy = LoadingTest.roundTrip(runner, PolicyRunner.class)) {
      assertEquals(largeSize(runner.policy()), largeSize(copy.policy()));
    }
  }

  @Test
  void closingEndsLargeBatchesWhetherOrNotOneHasRun() {
    Policy used = loadUnnamed(Fixture.GAUSSIAN);
    float[][] observations = copies(Fixture.GAUSSIAN.observation(0), largeSize(used));
    used.getActions(observations);
    for (Policy policy : List.of(used, loadUnnamed(Fixture.GAUSSIAN))) {
      policy.close();
      policy.close();
      assertThrows(IllegalStateException.class, () -> policy.getActions(observations));
      assertThrows(IllegalStateException.class, () -> policy.engineFor(observations.length));
    }
  }

  /** Makes small calls, says so, and then checks two large batches and prints their engine. */
  static final class SmallThenLarge {
    static final String SMALL_CALLS_DONE = "The small calls are done.";
    private static final int LARGE = 20_000;

    public static void main(String[] arguments) {
      Fixture fixture = Fixture.GAUSSIAN;
      try (Policy policy = loadUnnamed(fixture)) {
        fixture.replay(policy.newRunner());
        policy.getActions(copies(fixture.observation(0), 8));
        assertEquals(Engine.JAVA, policy.engineFor(8));
        System.out.println(SMALL_CALLS_DONE);
        for (int row = 0; row < 2; row++) {
          float[][] actions = policy.getActions(copies(fixture.observation(row), LARGE));
          fixture.assertAction(row, actions[LARGE - 1]);
        }
        System.out.println(policy.engineFor(LARGE));
      }
    }
  }

  @Test
  void onlyALargeBatchLoadsNativeCode() throws Exception {
    String output = new Host("-verbose:class").run(SmallThenLarge.class);
    String[] beforeAndAfter = output.split(SmallThenLarge.SMALL_CALLS_DONE);
    assertFalse(beforeAndAfter[0].contains("onnxruntime"));
    assertMentions(beforeAndAfter[1], "ai.onnxruntime.OrtSession", "ONNX_RUNTIME");
  }

  @Test
  void theJavaEngineServesQuietlyIfOnnxRuntimeCannot(@TempDir Path empty) throws Exception {
    for (Host host :
        List.of(
            new Host("-Donnxruntime.native.path=" + empty),
            new Host().without("onnxruntime-.*"),
            new Host().without(".*onnxruntime.*"))) {
      List<String> printed = host.run(SmallThenLarge.class).lines().toList();
      assertEquals(List.of(SmallThenLarge.SMALL_CALLS_DONE, "JAVA"), printed);
    }
  }
}
