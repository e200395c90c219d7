package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.sb2jvm.env.Agent;
import org.sb2jvm.env.Evaluation;
import org.sb2jvm.env.Simulation;
import org.sb2jvm.env.Step;

class EvaluationTest {
  /**
   * Replays the observations of a trainer's first recorded episode as a simulation, and asserts
   * that the agent takes the trainer's actions.
   */
  private record RecordedEpisodeSimulation(
      Fixture fixture, Space observationSpace, Space actionSpace) implements Simulation {
    RecordedEpisodeSimulation(Fixture fixture, Policy policy) {
      this(fixture, policy.observationSpace(), policy.actionSpace());
    }

    @Override
    public Step run(long seed, Agent agent) {
      double[] observation = new double[observationSpace.size()];
      for (int row = 0; row == 0 || isStillFirstEpisode(row); row++) {
        for (int i = 0; i < observation.length; i++) {
          observation[i] = fixture.recordedArray("obs")[row][i];
        }
        double reward =
            fixture.hasRecordedArray("prev_reward")
                ? fixture.recordedArray("prev_reward")[row][0]
                : 0;
        float[] action = agent.decide(observation, reward, recordedMask(row));
        assertArrayEquals(fixture.recordedArray("action")[row], action, 1e-4f);
      }
      return new Step(observation, seed, true, false);
    }

    private boolean isStillFirstEpisode(int row) {
      return row < fixture.recordedArray("obs").length
          && !(fixture.hasRecordedArray("episode_start")
              && fixture.recordedArray("episode_start")[row][0] == 1);
    }

    private boolean[] recordedMask(int row) {
      if (!fixture.hasRecordedArray("mask")) {
        return null;
      }
      float[] recorded = fixture.recordedArray("mask")[row];
      boolean[] allowed = new boolean[recorded.length];
      for (int i = 0; i < allowed.length; i++) {
        allowed[i] = recorded[i] == 1;
      }
      return allowed;
    }
  }

  @ParameterizedTest
  @EnumSource(names = {"CATEGORICAL", "RECURRENT", "REQUIRED_MASK", "REWARDED", "DICT"})
  void aPolicyDecidesAsItsTrainerDidInEvaluationAndInProduction(Fixture fixture) {
    Policy policy = fixture.sharedPolicy(Engine.JAVA);
    RecordedEpisodeSimulation replay = new RecordedEpisodeSimulation(fixture, policy);
    double[] returns = Evaluation.returns(policy, replay, 2, 40);
    assertEquals(1, returns[1] - returns[0], 1e-9);
    PolicyRunner runner = policy.newRunner();
    replay.run(0, Agent.of(runner));
    replay.run(0, Agent.of(runner));
  }

  @Test
  void aPolicyThatIgnoresTheMaskIsNamedAsTheCause() {
    Policy policy = Fixture.CATEGORICAL.sharedPolicy(Engine.JAVA);
    double[] zeros = new double[policy.observationSpace().size()];
    boolean[] allowed = new boolean[(int) policy.actionSpace().fields().get(0).high(0) + 1];
    Arrays.fill(allowed, true);
    allowed[(int) policy.newRunner().getAction(zeros)[0]] = false;
    Simulation strict =
        new Simulation() {
          @Override
          public Space observationSpace() {
            return policy.observationSpace();
          }

          @Override
          public Space actionSpace() {
            return policy.actionSpace();
          }

          @Override
          public Step run(long seed, Agent agent) {
            agent.decide(zeros, 0, allowed);
            throw new IllegalArgumentException("The lane is full");
          }
        };
    Exception failure =
        assertThrows(IllegalStateException.class, () -> Evaluation.returns(policy, strict, 1, 0));
    assertTrue(failure.getMessage().contains("ignores the simulator's mask"), failure.getMessage());
  }

  @Test
  void onlyTheBoundsOfAnObservedBoxMayDiffer() {
    Policy policy = Fixture.GAUSSIAN.sharedPolicy(Engine.JAVA);
    Space box = Space.box(-1234, 1234, policy.observationSpace().size());
    RecordedEpisodeSimulation fitting =
        new RecordedEpisodeSimulation(Fixture.GAUSSIAN, box, policy.actionSpace());
    assertArrayEquals(new double[] {40, 41}, Evaluation.returns(policy, fitting, 2, 40));
    Space wider = Space.box(-1234, 1234, policy.actionSpace().size());
    for (RecordedEpisodeSimulation other :
        List.of(
            new RecordedEpisodeSimulation(null, box, wider),
            new RecordedEpisodeSimulation(
                null, Space.box(0, 1, 1, box.size()), policy.actionSpace()),
            new RecordedEpisodeSimulation(
                null, Space.multiBinary(box.size()), policy.actionSpace()),
            new RecordedEpisodeSimulation(
                null, Space.dict(Map.of("named", box)), policy.actionSpace()))) {
      Exception refusal =
          assertThrows(
              IllegalArgumentException.class, () -> Evaluation.returns(policy, other, 1, 0));
      assertTrue(refusal.getMessage().contains("but the policy's is"), refusal.getMessage());
    }
  }
}
