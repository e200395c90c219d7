package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.sb2jvm.MessageAssertions.assertRefused;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedList;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Tests that agents which step together in a batch act and advance as each would alone. */
class BatchedAgentsTest {
  /** A group of this many agents has more rows than the library sends to an engine at once. */
  private static final int LARGE_GROUP = 1100;

  /**
   * Holds several agents, each at a different step of a recorded episode, and each seeded with its
   * own index.
   */
  private static final class AgentGroup {
    private static final int SPREAD = 7;

    final Fixture fixture;
    final Policy policy;
    final List<PolicyRunner> agents = new ArrayList<>();
    final int[] rows;

    AgentGroup(Fixture fixture, Engine engine, int size) {
      this.fixture = fixture;
      policy = fixture.sharedPolicy(engine);
      rows = new int[size];
      for (int i = 0; i < size; i++) {
        agents.add(policy.newRunner(i));
        rows[i] = i % SPREAD;
        fixture.replayAndAssertActions(agents.get(i), 0, rows[i]);
        fixture.resetAndRewardAsRecorded(agents.get(i), rows[i]);
      }
    }

    float[][] observations() {
      return Arrays.stream(rows).mapToObj(fixture::observation).toArray(float[][]::new);
    }

    double[][] observationsAsDoubles() {
      return Arrays.stream(rows).mapToObj(fixture::observationAsDoubles).toArray(double[][]::new);
    }

    boolean[][] masks() {
      return Arrays.stream(rows).mapToObj(fixture::mask).toArray(boolean[][]::new);
    }

    float[][] newActionArrays() {
      return new float[rows.length][policy.actionSpace().size()];
    }

    /**
     * Returns all agents' actions, through one of the four batch overloads, which {@code step}
     * selects in turn.
     */
    float[][] actThroughNextOverload(int step) {
      boolean masked = fixture.hasRecordedArray("mask");
      float[][] actions = newActionArrays();
      if (step % 4 == 0) {
        return masked
            ? policy.getActions(agents, observations(), masks())
            : policy.getActions(agents, observations());
      } else if (step % 4 == 1) {
        return masked
            ? policy.getActions(agents, observationsAsDoubles(), masks())
            : policy.getActions(new LinkedList<>(agents), observationsAsDoubles());
      } else if (step % 4 == 2 && masked) {
        policy.getActionsInto(agents, observations(), masks(), actions);
      } else if (step % 4 == 2) {
        policy.getActionsInto(agents, observations(), actions);
      } else if (masked) {
        policy.getActionsInto(agents, observationsAsDoubles(), masks(), actions);
      } else {
        policy.getActionsInto(agents, observationsAsDoubles(), actions);
      }
      return actions;
    }

    float[][] sampleAsBatch(boolean wide) {
      if (fixture.hasRecordedArray("mask")) {
        return wide
            ? policy.sampleActions(agents, observationsAsDoubles(), masks())
            : policy.sampleActions(agents, observations(), masks());
      }
      return wide
          ? policy.sampleActions(agents, observationsAsDoubles())
          : policy.sampleActions(agents, observations());
    }

    float[] sampleOneAgent(int agent) {
      float[] observation = fixture.observation(rows[agent]);
      return fixture.hasRecordedArray("mask")
          ? agents.get(agent).sampleAction(observation, fixture.mask(rows[agent]))
          : agents.get(agent).sampleAction(observation);
    }

    void advanceToNextRecordedRow() {
      for (int i = 0; i < rows.length; i++) {
        fixture.resetAndRewardAsRecorded(agents.get(i), ++rows[i]);
      }
    }

    void assertTrainersActions(int steps) {
      for (int step = 0; step < steps; step++) {
        float[][] actions = actThroughNextOverload(step);
        assertEquals(rows.length, actions.length);
        for (int i = 0; i < rows.length; i++) {
          fixture.assertAction(rows[i], actions[i]);
        }
        advanceToNextRecordedRow();
      }
    }

    byte[][] snapshots() {
      return agents.stream().map(PolicyRunner::saveState).toArray(byte[][]::new);
    }

    void assertRefusedWithNoAgentChanged(
        Class<? extends Exception> type, Executable call, String... phrases) {
      byte[][] before = snapshots();
      assertRefused(type, call, phrases);
      assertArrayEquals(before, snapshots());
    }
  }

  @EachEngine
  void eachAgentGetsTheTrainersActions(Engine engine) {
    for (Fixture fixture : Fixture.values()) {
      AgentGroup group = new AgentGroup(fixture, engine, 9);
      group.assertTrainersActions(fixture.rowCount() - AgentGroup.SPREAD - 1);
      fixture.replayAndAssertActions(group.agents.get(0), group.rows[0], fixture.rowCount());
    }
  }

  @Test
  void agentGroupsMayHaveAnySizeInAnyOrder() {
    for (int size : new int[] {0, 1, LARGE_GROUP, 2, 300}) {
      new AgentGroup(Fixture.REWARDED, Engine.JAVA, size).assertTrainersActions(4);
    }
  }

  @EachEngine
  void eachAgentSamplesFromItsOwnStream(Engine engine) {
    for (Fixture fixture : List.of(Fixture.SQUASHED, Fixture.OPTIONAL_MASK, Fixture.REWARDED)) {
      int size = engine == Engine.JAVA ? LARGE_GROUP : 5;
      AgentGroup together = new AgentGroup(fixture, engine, size);
      AgentGroup alone = new AgentGroup(fixture, engine, size);
      for (int step = 0; step < 4; step++) {
        float[][] actions = together.sampleAsBatch(step % 2 == 0);
        for (int i = 0; i < size; i++) {
          assertArrayEquals(alone.sampleOneAgent(i), actions[i], 1e-4f);
        }
        together.advanceToNextRecordedRow();
        alone.advanceToNextRecordedRow();
      }
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"REWARDED", "GAUSSIAN"})
  void aBadRowChangesNoAgentAndNoAction(Fixture fixture) {
    AgentGroup group = new AgentGroup(fixture, Engine.JAVA, LARGE_GROUP);
    Policy policy = group.policy;
    float[][] observations = group.observations();
    float[][] actions = group.newActionArrays();
    for (float bad : new float[] {Float.NaN, Float.MAX_VALUE}) {
      Arrays.fill(observations[LARGE_GROUP - 1], bad);
      var type = Float.isNaN(bad) ? IllegalArgumentException.class : PolicyException.class;
      String row = "Row " + (LARGE_GROUP - 1);
      group.assertRefusedWithNoAgentChanged(
          type, () -> policy.getActionsInto(group.agents, observations, actions), row);
      group.assertRefusedWithNoAgentChanged(
          type, () -> policy.sampleActions(group.agents, observations), row);
    }
    assertArrayEquals(group.newActionArrays(), actions);
    group.assertTrainersActions(2);
  }

  @EachEngine
  void aNetworkThatFailsChangesNoAgent(Engine engine, @TempDir Path folder) throws IOException {
    Fixture fixture = Fixture.RECURRENT;
    try (Policy policy =
        new EditedExport(fixture, engine).replaceTanh("Sqrt").withValidChecksum().load(folder)) {
      PolicyRunner agent = policy.newRunner();
      byte[] before = agent.saveState();
      float[][] observations = {fixture.observation(0)};
      assertRefused(
          PolicyException.class, () -> policy.sampleActions(List.of(agent), observations), "NaN");
      assertArrayEquals(before, agent.saveState());
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"REWARDED", "GAUSSIAN"})
  void anInvalidAgentListChangesNoAgent(Fixture fixture) {
    AgentGroup group = new AgentGroup(fixture, Engine.JAVA, 3);
    PolicyRunner closed = group.policy.newRunner();
    closed.close();
    PolicyRunner foreign = Fixture.SQUASHED.sharedPolicy(Engine.JAVA).newRunner();
    assertLastAgentIsRefused(group, group.agents.get(0), IllegalArgumentException.class, "twice");
    assertLastAgentIsRefused(group, foreign, IllegalArgumentException.class, "another Policy");
    assertLastAgentIsRefused(group, closed, IllegalStateException.class, "closed");
    assertLastAgentIsRefused(group, null, NullPointerException.class, "agent is null");
    group.assertTrainersActions(2);
  }

  private static void assertLastAgentIsRefused(
      AgentGroup group, PolicyRunner last, Class<? extends Exception> type, String phrase) {
    List<PolicyRunner> agents = new ArrayList<>(group.agents);
    agents.set(2, last);
    group.assertRefusedWithNoAgentChanged(
        type, () -> group.policy.sampleActions(agents, group.observations()), "Row 2", phrase);
  }

  @Test
  void theErrorNamesAnAgentThatAwaitsItsReward() {
    AgentGroup group = new AgentGroup(Fixture.REWARDED, Engine.JAVA, 3);
    group.agents.get(1).getAction(Fixture.REWARDED.observation(1));
    group.assertRefusedWithNoAgentChanged(
        IllegalStateException.class, () -> group.actThroughNextOverload(0), "Row 1", "reward(r)");
  }

  @Test
  void mismatchedBatchCountsAndLengthsAreRefused() {
    AgentGroup group = new AgentGroup(Fixture.GAUSSIAN, Engine.JAVA, 3);
    Policy policy = group.policy;
    List<PolicyRunner> agents = group.agents;
    float[][] observations = group.observations();
    Class<IllegalArgumentException> bad = IllegalArgumentException.class;
    assertRefused(bad, () -> policy.getActions(agents.subList(0, 2), observations), "2 agents");
    assertRefused(
        bad, () -> policy.getActionsInto(agents, observations, new float[4][3]), "4 action arrays");
    assertRefused(
        bad, () -> policy.getActionsInto(observations, new float[3][9]), "Row 0", "9 entries");
    assertRefused(
        NullPointerException.class, () -> policy.getActions(agents, observations, null), "masks");
  }

  @Test
  void samplingNeedsAnExportMadeWithSampling() {
    try (Policy policy = Policy.load(Fixture.GAUSSIAN.filePath("plain.onnx"))) {
      assertRefused(
          UnsupportedOperationException.class,
          () -> policy.sampleActions(List.of(policy.newRunner()), new float[1][7]),
          "--sampling");
    }
  }

  @EachEngine
  void batchesWithoutAgentsFillTheCallersArrays(Engine engine) {
    AgentGroup masked = new AgentGroup(Fixture.REQUIRED_MASK, engine, 5);
    AgentGroup plain = new AgentGroup(Fixture.GAUSSIAN, engine, 5);
    float[][][] actions = {
      masked.newActionArrays(),
      masked.newActionArrays(),
      plain.newActionArrays(),
      plain.newActionArrays()
    };
    masked.policy.getActionsInto(masked.observations(), masked.masks(), actions[0]);
    masked.policy.getActionsInto(masked.observationsAsDoubles(), masked.masks(), actions[1]);
    plain.policy.getActionsInto(plain.observations(), actions[2]);
    plain.policy.getActionsInto(plain.observationsAsDoubles(), actions[3]);
    for (int call = 0; call < actions.length; call++) {
      Fixture fixture = call < 2 ? masked.fixture : plain.fixture;
      float[][] filled = actions[call];
      IntStream.range(0, filled.length).forEach(row -> fixture.assertAction(row, filled[row]));
    }
  }
}
