package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.sb2jvm.MessageAssertions.assertRefused;

import java.util.Arrays;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** Tests that each way to ask for a deterministic action gives the trainer's action. */
class ActionTest {
  @EachEngine
  void getActionMatchesTheTrainer(Engine engine) {
    for (Fixture fixture : Fixture.values()) {
      fixture.replayAndAssertActions(fixture.sharedPolicy(engine).newRunner());
    }
  }

  @Test
  void exportsWithoutSamplingMatchTheTrainer() {
    for (Fixture fixture : Fixture.values()) {
      try (PolicyRunner runner = PolicyRunner.load(fixture.filePath("plain.onnx"))) {
        fixture.replayAndAssertActions(runner);
      }
    }
  }

  @EachEngine
  void overloadsWithoutAMaskMatchTheTrainer(Engine engine) {
    Fixture fixture = Fixture.GAUSSIAN;
    PolicyRunner runner = fixture.sharedPolicy(engine).newRunner();
    float[] action = new float[3];
    fixture.assertAction(0, runner.getAction(fixture.observationAsDoubles(0)));
    runner.getActionInto(fixture.observation(1), action);
    fixture.assertAction(1, action);
    runner.getActionInto(fixture.observationAsDoubles(2), action);
    fixture.assertAction(2, action);
  }

  @EachEngine
  void overloadsWithAMaskMatchTheTrainer(Engine engine) {
    Fixture fixture = Fixture.REQUIRED_MASK;
    PolicyRunner runner = fixture.sharedPolicy(engine).newRunner();
    float[] action = new float[3];
    for (int row = 0; row < fixture.rowCount(); row++) {
      fixture.assertAction(
          row, runner.getAction(fixture.observationAsDoubles(row), fixture.mask(row)));
      runner.getActionInto(fixture.observation(row), fixture.mask(row), action);
      fixture.assertAction(row, action);
      Arrays.fill(action, -1);
      runner.getActionInto(fixture.observationAsDoubles(row), fixture.mask(row), action);
      fixture.assertAction(row, action);
    }
  }

  @EachEngine
  void callersArraysAreNeitherChangedNorReused(Engine engine) {
    Fixture fixture = Fixture.GAUSSIAN;
    PolicyRunner runner = fixture.sharedPolicy(engine).newRunner();
    float[] observation = fixture.observation(0);
    float[] first = runner.getAction(observation);
    runner.getAction(fixture.observation(1));
    fixture.assertAction(0, first);
    assertArrayEquals(fixture.observation(0), observation);
  }

  @EachEngine
  void anOmittedOptionalMaskAllowsEverything(Engine engine) {
    Fixture fixture = Fixture.OPTIONAL_MASK;
    PolicyRunner runner = fixture.sharedPolicy(engine).newRunner();
    boolean[] all = {true, true, true, true, true};
    for (int row = 0; row < fixture.rowCount(); row++) {
      float[] expected = runner.getAction(fixture.observation(row), all);
      runner.getAction(fixture.observation(row), fixture.mask(row));
      assertArrayEquals(expected, runner.getAction(fixture.observation(row)));
    }
  }

  @EachEngine
  void batchesOfAnySizeMatchBetweenSingleCalls(Engine engine) {
    Fixture fixture = Fixture.GAUSSIAN;
    Policy policy = fixture.sharedPolicy(engine);
    for (int size : new int[] {0, 1, 7, 600, 3}) {
      int[] rows = IntStream.range(0, size).map(i -> i % fixture.rowCount()).toArray();
      float[][] narrow = Arrays.stream(rows).mapToObj(fixture::observation).toArray(float[][]::new);
      double[][] wide =
          Arrays.stream(rows).mapToObj(fixture::observationAsDoubles).toArray(double[][]::new);
      assertRecordedActions(fixture, size, policy.getActions(narrow));
      assertRecordedActions(fixture, size, policy.getActions(wide));
      fixture.replayAndAssertActions(policy.newRunner(), 0, 2);
    }
  }

  @EachEngine
  void batchesTakeMasks(Engine engine) {
    for (Fixture fixture : new Fixture[] {Fixture.REQUIRED_MASK, Fixture.OPTIONAL_MASK}) {
      Policy policy = fixture.sharedPolicy(engine);
      int rows = fixture.rowCount();
      boolean[][] masks =
          IntStream.range(0, rows).mapToObj(fixture::mask).toArray(boolean[][]::new);
      double[][] wide =
          IntStream.range(0, rows).mapToObj(fixture::observationAsDoubles).toArray(double[][]::new);
      assertRecordedActions(fixture, rows, policy.getActions(fixture.recordedArray("obs"), masks));
      assertRecordedActions(fixture, rows, policy.getActions(wide, masks));
    }
  }

  @Test
  void aStatefulPolicyRefusesBatchesWithoutAgents() {
    Policy policy = Fixture.RECURRENT.sharedPolicy(Engine.JAVA);
    assertRefused(
        UnsupportedOperationException.class,
        () -> policy.getActions(Fixture.RECURRENT.recordedArray("obs")),
        "newRunner()");
  }

  private static void assertRecordedActions(Fixture fixture, int size, float[][] actions) {
    assertEquals(size, actions.length);
    for (int i = 0; i < size; i++) {
      fixture.assertAction(i % fixture.rowCount(), actions[i]);
    }
  }
}
