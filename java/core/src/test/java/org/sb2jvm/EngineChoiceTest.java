package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.sb2jvm.MessageAssertions.assertMentions;
import static org.sb2jvm.MessageAssertions.assertRefused;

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
 * Tests that, when the caller names no engine, large batches move to ONNX Runtime. The choice of an
 * engine for a whole network is tested in tests/graph/test_engine_rule.py, which exports large
 * networks.
 */
class EngineChoiceTest {
  private static Policy loadWithDefaultEngine(Fixture fixture) {
    return Policy.load(fixture.exportPath(Engine.JAVA));
  }

  /** Returns the size of the smallest batch that runs on ONNX Runtime. */
  private static int smallestOnnxRuntimeBatch(Policy policy) {
    return IntStream.range(0, 1 << 20)
        .filter(size -> policy.engineFor(size) == Engine.ONNX_RUNTIME)
        .findFirst()
        .orElseThrow();
  }

  private static float[][] repeatObservation(float[] observation, int count) {
    float[][] rows = new float[count][];
    Arrays.fill(rows, observation);
    return rows;
  }

  private static List<PolicyRunner> newAgents(Policy policy, int count) {
    return IntStream.range(0, count).mapToObj(policy::newRunner).toList();
  }

  @ParameterizedTest
  @CsvSource({
    // The columns are the network, its multiply-adds, how many of those use shared weights, and the
    // smallest batch for ONNX Runtime without and with the Vector API.
    "no product at all, 0, 0, 2147483647, 2147483647",
    "24-64-64-4, 5888, 0, 23, 357",
    "11-256-256-3, 69120, 0, 16, 31",
    "376-400-300-17, 275500, 0, 8, 8",
    "Nature CNN, 9346048, 1806336, 2, 2",
    "a small board's convolutions, 61440, 34816, 16, 35",
    "a larger board's convolutions, 836000, 705000, 1, 3",
    "IMPALA, 30600000, 29500000, 1, 1",
  })
  void theBatchThresholdFollowsOperationCountAndKernels(
      String network, long work, long sharedWeightWork, int plainRows, int vectorRows) {
    assertEquals(
        plainRows, EngineRule.minBatchForOnnxRuntime(work, sharedWeightWork, false), network);
    assertEquals(
        vectorRows, EngineRule.minBatchForOnnxRuntime(work, sharedWeightWork, true), network);
  }

  /**
   * Tests the batch size from which a 6-64-64-4 network, with 4,736 multiply-adds a row, moves to
   * ONNX Runtime.
   */
  @Test
  void aLoadedPolicyDerivesItsBatchThresholdFromItsNetwork() {
    try (Policy policy = loadWithDefaultEngine(Fixture.CATEGORICAL)) {
      assertEquals(policy.kernels() == Kernels.VECTOR ? 443 : 28, smallestOnnxRuntimeBatch(policy));
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"RECURRENT", "REWARDED", "STACKED"})
  void agentsMoveBetweenTheEnginesAndGetTheTrainersActions(Fixture fixture) {
    try (Policy policy = loadWithDefaultEngine(fixture)) {
      assertEquals(Engine.JAVA, policy.engine());
      List<PolicyRunner> agents = newAgents(policy, smallestOnnxRuntimeBatch(policy));
      for (int step = 0; step < 3; step++) {
        int row = step;
        agents.forEach(agent -> fixture.resetAndRewardAsRecorded(agent, row));
        // The second step splits the agents into two batches, which are small enough to run on the
        // Java engine.
        int split = step == 1 ? agents.size() / 2 : 0;
        for (var part : List.of(agents.subList(0, split), agents.subList(split, agents.size()))) {
          float[][] observations = repeatObservation(fixture.observation(row), part.size());
          for (float[] action : policy.getActions(part, observations)) {
            fixture.assertAction(row, action);
          }
        }
      }
      PolicyRunner restored = fixture.sharedPolicy(Engine.JAVA).newRunner();
      restored.restoreState(agents.get(0).saveState());
      fixture.replayAndAssertActions(restored, 3, fixture.rowCount());
      fixture.replayAndAssertActions(agents.get(agents.size() - 1), 3, fixture.rowCount());
    }
  }

  /**
   * Tests that a batch runs on the engine that the policy reports. The engines round differently,
   * so the exact results show which one ran.
   */
  @Test
  void theEngineThatIsReportedDoesTheWork() {
    Fixture fixture = Fixture.TANH;
    try (Policy policy = loadWithDefaultEngine(fixture)) {
      int large = smallestOnnxRuntimeBatch(policy);
      for (int size : new int[] {large - 1, large}) {
        float[][] observations = new float[size][];
        Arrays.setAll(observations, row -> fixture.observation(row % fixture.rowCount()));
        float[][] actions = policy.getActions(observations);
        for (Engine engine : List.of(Engine.JAVA, Engine.ONNX_RUNTIME)) {
          float[][] named = fixture.sharedPolicy(engine).getActions(observations);
          assertEquals(engine == policy.engineFor(size), Arrays.deepEquals(named, actions));
        }
      }
    }
  }

  @Test
  void aLargeBatchSamplesAsItsAgentsWouldAlone() {
    try (Policy policy = loadWithDefaultEngine(Fixture.SQUASHED)) {
      int size = smallestOnnxRuntimeBatch(policy);
      float[] observation = Fixture.SQUASHED.observation(0);
      float[][] actions =
          policy.sampleActions(newAgents(policy, size), repeatObservation(observation, size));
      for (int seed = 0; seed < size; seed++) {
        assertArrayEquals(policy.newRunner(seed).sampleAction(observation), actions[seed], 1e-4f);
      }
    }
  }

  @Test
  void aLargeBatchRefusesWhatMayOverflow() {
    try (Policy policy = loadWithDefaultEngine(Fixture.TANH)) {
      float[][] observations =
          repeatObservation(Fixture.TANH.observation(0), smallestOnnxRuntimeBatch(policy));
      observations[9] = new float[] {0, 0, 1e35f, -1e35f, 0};
      assertRefused(
          PolicyException.class, () -> policy.getActions(observations), "Row 9", "overflow");
    }
  }

  @EachEngine
  void aNamedEngineServesEveryBatchAlsoAfterSerializing(Engine engine) throws IOException {
    Policy policy = Fixture.GAUSSIAN.sharedPolicy(engine);
    try (Policy copy = LoadingTest.serializeAndDeserialize(policy, Policy.class)) {
      for (int size : new int[] {0, 1, Integer.MAX_VALUE}) {
        assertEquals(engine, policy.engineFor(size));
        assertEquals(engine, copy.engineFor(size));
      }
    }
    assertRefused(IllegalArgumentException.class, () -> policy.engineFor(-1), "-1");
  }

  @Test
  void aSerializedRunnerKeepsTheAutomaticEngineChoice() throws IOException {
    try (PolicyRunner runner = PolicyRunner.load(Fixture.RECURRENT.exportPath(Engine.JAVA));
        PolicyRunner copy = LoadingTest.serializeAndDeserialize(runner, PolicyRunner.class)) {
      assertEquals(
          smallestOnnxRuntimeBatch(runner.policy()), smallestOnnxRuntimeBatch(copy.policy()));
    }
  }

  @Test
  void closingEndsLargeBatchesWhetherOrNotOneHasRun() {
    Policy used = loadWithDefaultEngine(Fixture.GAUSSIAN);
    float[][] observations =
        repeatObservation(Fixture.GAUSSIAN.observation(0), smallestOnnxRuntimeBatch(used));
    used.getActions(observations);
    for (Policy policy : List.of(used, loadWithDefaultEngine(Fixture.GAUSSIAN))) {
      policy.close();
      policy.close();
      assertThrows(IllegalStateException.class, () -> policy.getActions(observations));
      assertThrows(IllegalStateException.class, () -> policy.engineFor(observations.length));
    }
  }

  /**
   * Makes single and small-batch calls in a child JVM and prints a marker. It then checks two large
   * batches and prints the engine that ran them.
   */
  static final class SmallThenLargeBatchesMain {
    static final String SMALL_CALLS_DONE = "The small calls are done.";
    private static final int LARGE = 20_000;

    public static void main(String[] arguments) {
      Fixture fixture = Fixture.GAUSSIAN;
      try (Policy policy = loadWithDefaultEngine(fixture)) {
        fixture.replayAndAssertActions(policy.newRunner());
        policy.getActions(repeatObservation(fixture.observation(0), 8));
        assertEquals(Engine.JAVA, policy.engineFor(8));
        System.out.println(SMALL_CALLS_DONE);
        for (int row = 0; row < 2; row++) {
          float[][] actions = policy.getActions(repeatObservation(fixture.observation(row), LARGE));
          fixture.assertAction(row, actions[LARGE - 1]);
        }
        System.out.println(policy.engineFor(LARGE));
      }
    }
  }

  @Test
  void onlyALargeBatchLoadsNativeCode() throws Exception {
    String output = new ChildJvm("-verbose:class").runMainClass(SmallThenLargeBatchesMain.class);
    String[] beforeAndAfter = output.split(SmallThenLargeBatchesMain.SMALL_CALLS_DONE);
    assertFalse(beforeAndAfter[0].contains("onnxruntime"));
    assertMentions(beforeAndAfter[1], "ai.onnxruntime.OrtSession", "ONNX_RUNTIME");
  }

  @Test
  void theJavaEngineServesQuietlyIfOnnxRuntimeCannot(@TempDir Path empty) throws Exception {
    for (ChildJvm host :
        List.of(
            new ChildJvm("-Donnxruntime.native.path=" + empty),
            new ChildJvm().withoutJarsMatching("onnxruntime-.*"),
            new ChildJvm().withoutJarsMatching(".*onnxruntime.*"))) {
      List<String> printed = host.runMainClass(SmallThenLargeBatchesMain.class).lines().toList();
      assertEquals(List.of(SmallThenLargeBatchesMain.SMALL_CALLS_DONE, "JAVA"), printed);
    }
  }
}
