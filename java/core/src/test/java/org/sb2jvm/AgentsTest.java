package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.sb2jvm.Checks.assertRefused;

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

/** Agents that step together act and advance as each would alone. */
class AgentsTest {
  /** More than the rows that go to an engine at once. */
  private static final int CROWD = 1100;

  /** Agents at different rows of a fixture, each with its number as its seed. */
  private static final class Group {
    private static final int SPREAD = 7;

    final Fixture fixture;
    final Policy policy;
    final List<PolicyRunner> agents = new ArrayList<>();
    final int[] rows;

    Group(Fixture fixture, Engine engine, int size) {
      this.fixture = fixture;
      policy = fixture.policy(engine);
      rows = new int[size];
      for (int i = 0; i < size; i++) {
        agents.add(policy.newRunner(i));
        rows[i] = i % SPREAD;
        fixture.replay(agents.get(i), 0, rows[i]);
        fixture.prepare(agents.get(i), rows[i]);
      }
    }

    float[][] observations() {
      return Arrays.stream(rows).mapToObj(fixture::observation).toArray(float[][]::new);
    }

    double[][] wideObservations() {
      return Arrays.stream(rows).mapToObj(fixture::wideObservation).toArray(double[][]::new);
    }

    boolean[][] masks() {
      return Arrays.stream(rows).mapToObj(fixture::mask).toArray(boolean[][]::new);
    }

    float[][] newActions() {
      return new float[rows.length][policy.actionSpace().size()];
    }

    /** Steps through each of the four overloads in turn. */
    float[][] act(int step) {
      boolean masked = fixture.has("mask");
      float[][] actions = newActions();
      if (step % 4 == 0) {
        return masked
            ? policy.getActions(agents, observations(), masks())
            : policy.getActions(agents, observations());
      } else if (step % 4 == 1) {
        return masked
            ? policy.getActions(agents, wideObservations(), masks())
            : policy.getActions(new LinkedList<>(agents), wideObservations());
      } else if (step % 4 == 2 && masked) {
        policy.getActionsInto(agents, observations(), masks(), actions);
      } else if (step % 4 == 2) {
        policy.getActionsInto(agents, observations(), actions);
      } else if (masked) {
        policy.getActionsInto(agents, wideObservations(), masks(), actions);
      } else {
        policy.getActionsInto(agents, wideObservations(), actions);
      }
      return actions;
    }

    float[][] sample(boolean wide) {
      if (fixture.has("mask")) {
        return wide
            ? policy.sampleActions(agents, wideObservations(), masks())
            : policy.sampleActions(agents, observations(), masks());
      }
      return wide
          ? policy.sampleActions(agents, wideObservations())
          : policy.sampleActions(agents, observations());
    }

    float[] sampleAlone(int agent) {
      float[] observation = fixture.observation(rows[agent]);
      return fixture.has("mask")
          ? agents.get(agent).sampleAction(observation, fixture.mask(rows[agent]))
          : agents.get(agent).sampleAction(observation);
    }

    void nextRow() {
      for (int i = 0; i < rows.length; i++) {
        fixture.prepare(agents.get(i), ++rows[i]);
      }
    }

    void assertTrainersActions(int steps) {
      for (int step = 0; step < steps; step++) {
        float[][] actions = act(step);
        assertEquals(rows.length, actions.length);
        for (int i = 0; i < rows.length; i++) {
          fixture.assertAction(rows[i], actions[i]);
        }
        nextRow();
      }
    }

    byte[][] snapshots() {
      return agents.stream().map(PolicyRunner::saveState).toArray(byte[][]::new);
    }

    void assertRefusedWhole(Class<? extends Exception> type, Executable call, String... phrases) {
      byte[][] before = snapshots();
      assertRefused(type, call, phrases);
      assertArrayEquals(before, snapshots());
    }
  }

  @EachEngine
  void eachAgentGetsTheTrainersActions(Engine engine) {
    for (Fixture fixture : Fixture.values()) {
      Group group = new Group(fixture, engine, 9);
      group.assertTrainersActions(fixture.rows() - Group.SPREAD - 1);
      fixture.replay(group.agents.get(0), group.rows[0], fixture.rows());
    }
  }

  @Test
  void groupsMayHaveAnySizeInAnyOrder() {
    for (int size : new int[] {0, 1, CROWD, 2, 300}) {
      new Group(Fixture.REWARDED, Engine.JAVA, size).assertTrainersActions(4);
    }
  }

  @EachEngine
  void eachAgentSamplesFromItsOwnStream(Engine engine) {
    for (Fixture fixture : List.of(Fixture.SQUASHED, Fixture.OPTIONAL_MASK, Fixture.REWARDED)) {
      int size = engine == Engine.JAVA ? CROWD : 5;
      Group together = new Group(fixture, engine, size);
      Group alone = new Group(fixture, engine, size);
      for (int step = 0; step < 4; step++) {
        float[][] actions = together.sample(step % 2 == 0);
        for (int i = 0; i < size; i++) {
          assertArrayEquals(alone.sampleAlone(i), actions[i], 1e-4f);
        }
        together.nextRow();
        alone.nextRow();
      }
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"REWARDED", "GAUSSIAN"})
  void aBadRowChangesNoAgentAndNoAction(Fixture fixture) {
    Group group = new Group(fixture, Engine.JAVA, CROWD);
    Policy policy = group.policy;
    float[][] observations = group.observations();
    float[][] actions = group.newActions();
    for (float bad : new float[] {Float.NaN, Float.MAX_VALUE}) {
      Arrays.fill(observations[CROWD - 1], bad);
      var type = Float.isNaN(bad) ? IllegalArgumentException.class : PolicyException.class;
      String row = "Row " + (CROWD - 1);
      group.assertRefusedWhole(
          type, () -> policy.getActionsInto(group.agents, observations, actions), row);
      group.assertRefusedWhole(type, () -> policy.sampleActions(group.agents, observations), row);
    }
    assertArrayEquals(group.newActions(), actions);
    group.assertTrainersActions(2);
  }

  @EachEngine
  void aNetworkThatFailsChangesNoAgent(Engine engine, @TempDir Path folder) throws IOException {
    Fixture fixture = Fixture.RECURRENT;
    try (Policy policy =
        new EditedExport(fixture, engine).replaceTanh("Sqrt").sign().load(folder)) {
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
  void aBadListChangesNoAgent(Fixture fixture) {
    Group group = new Group(fixture, Engine.JAVA, 3);
    PolicyRunner closed = group.policy.newRunner();
    closed.close();
    PolicyRunner foreign = Fixture.SQUASHED.policy(Engine.JAVA).newRunner();
    assertLastRefused(group, group.agents.get(0), IllegalArgumentException.class, "twice");
    assertLastRefused(group, foreign, IllegalArgumentException.class, "another Policy");
    assertLastRefused(group, closed, IllegalStateException.class, "closed");
    assertLastRefused(group, null, NullPointerException.class, "agent is null");
    group.assertTrainersActions(2);
  }

  private static void assertLastRefused(
      Group group, PolicyRunner last, Class<? extends Exception> type, String phrase) {
    List<PolicyRunner> agents = new ArrayList<>(group.agents);
    agents.set(2, last);
    group.assertRefusedWhole(
        type, () -> group.policy.sampleActions(agents, group.observations()), "Row 2", phrase);
  }

  @Test
  void anAgentThatAwaitsItsRewardIsNamed() {
    Group group = new Group(Fixture.REWARDED, Engine.JAVA, 3);
    group.agents.get(1).getAction(Fixture.REWARDED.observation(1));
    group.assertRefusedWhole(IllegalStateException.class, () -> group.act(0), "Row 1", "reward(r)");
  }

  @Test
  void countsAndLengthsMustAgree() {
    Group group = new Group(Fixture.GAUSSIAN, Engine.JAVA, 3);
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
  void samplingNeedsAnExportWithIt() {
    try (Policy policy = Policy.load(Fixture.GAUSSIAN.file("plain.onnx"))) {
      assertRefused(
          UnsupportedOperationException.class,
          () -> policy.sampleActions(List.of(policy.newRunner()), new float[1][7]),
          "--sampling");
    }
  }

  @EachEngine
  void batchesWithoutAgentsFillTheCallersArrays(Engine engine) {
    Group masked = new Group(Fixture.REQUIRED_MASK, engine, 5);
    Group plain = new Group(Fixture.GAUSSIAN, engine, 5);
    float[][][] actions = {
      masked.newActions(), masked.newActions(), plain.newActions(), plain.newActions()
    };
    masked.policy.getActionsInto(masked.observations(), masked.masks(), actions[0]);
    masked.policy.getActionsInto(masked.wideObservations(), masked.masks(), actions[1]);
    plain.policy.getActionsInto(plain.observations(), actions[2]);
    plain.policy.getActionsInto(plain.wideObservations(), actions[3]);
    for (int call = 0; call < actions.length; call++) {
      Fixture fixture = call < 2 ? masked.fixture : plain.fixture;
      float[][] filled = actions[call];
      IntStream.range(0, filled.length).forEach(row -> fixture.assertAction(row, filled[row]));
    }
  }
}
