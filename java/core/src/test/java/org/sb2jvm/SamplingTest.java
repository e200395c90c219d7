package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.sb2jvm.MessageAssertions.assertRefused;

import java.util.Arrays;
import java.util.EnumSet;
import java.util.Map;
import java.util.SplittableRandom;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/**
 * Tests that action distributions match the trainer's, and that sampled actions follow them. All
 * seeds are fixed.
 */
class SamplingTest {
  private static final int DRAWS = 20_000;

  /**
   * A sampled frequency may differ from its probability by this much, which is four standard errors
   * at a probability of one half.
   */
  private static final double FREQUENCY_ERROR = 4 * 0.5 / Math.sqrt(DRAWS);

  private static final EnumSet<Fixture> STOCHASTIC =
      EnumSet.complementOf(EnumSet.of(Fixture.DETERMINISTIC, Fixture.RELU, Fixture.CLIPPED));

  private static float[] sampleAtRow(Fixture fixture, PolicyRunner runner, int row) {
    fixture.resetAndRewardAsRecorded(runner, row);
    return fixture.hasRecordedArray("mask")
        ? runner.sampleAction(fixture.observation(row), fixture.mask(row))
        : runner.sampleAction(fixture.observation(row));
  }

  private static float[][] drawManyActions(Fixture fixture, int row) {
    PolicyRunner runner = fixture.sharedPolicy(Engine.JAVA).newRunner(row);
    float[][] actions = new float[DRAWS][];
    Arrays.setAll(actions, i -> sampleAtRow(fixture, runner, row));
    return actions;
  }

  @EachEngine
  void distributionsMatchTheTrainerAndTakeNoStep(Engine engine) {
    for (Fixture fixture : STOCHASTIC) {
      PolicyRunner runner = fixture.sharedPolicy(engine).newRunner();
      for (int row = 0; row < fixture.rowCount(); row++) {
        fixture.resetAndRewardAsRecorded(runner, row);
        byte[] before = runner.saveState();
        Distribution distribution =
            fixture.hasRecordedArray("mask")
                ? runner.getDistribution(fixture.observation(row), fixture.mask(row))
                : runner.getDistribution(fixture.observation(row));
        fixture.assertMatchesRecorded("probs", row, distribution.probabilities());
        fixture.assertMatchesRecorded("mean", row, distribution.mean());
        fixture.assertMatchesRecorded("std", row, distribution.standardDeviation());
        assertArrayEquals(before, runner.saveState());
        fixture.replayAndAssertActions(runner, row, row + 1);
      }
    }
  }

  @ParameterizedTest
  @EnumSource(
      names = {"CATEGORICAL", "BERNOULLI", "REQUIRED_MASK", "OPTIONAL_MASK", "OBSERVED_MASK"})
  void choicesAreDrawnWithTheTrainersProbabilities(Fixture fixture) {
    Space space = fixture.sharedPolicy(Engine.JAVA).actionSpace();
    for (int row = 0; row < 4; row++) {
      float[] expected = fixture.recordedArray("probs")[row];
      double[] frequencies = new double[expected.length];
      for (float[] action : drawManyActions(fixture, row)) {
        addToChoiceFrequencies(space, action, frequencies);
      }
      for (int i = 0; i < expected.length; i++) {
        assertEquals(expected[i], frequencies[i], expected[i] == 0 ? 0 : FREQUENCY_ERROR);
      }
    }
  }

  private static void addToChoiceFrequencies(Space space, float[] action, double[] frequencies) {
    int head = 0;
    for (Field field : space.fields()) {
      for (int i = 0; field.kind() != Field.Kind.BOX && i < field.size(); i++) {
        frequencies[head + (int) action[field.offset() + i]] += 1.0 / DRAWS;
        head += (int) field.high(i) + 1;
      }
    }
  }

  /**
   * Tests sampled continuous actions against the trainer's Gaussian by their quantiles, which,
   * unlike the mean and variance, survive clipping and squashing.
   */
  @ParameterizedTest
  @EnumSource(names = {"GAUSSIAN", "SQUASHED"})
  void continuousActionsFollowTheTrainersGaussian(Fixture fixture) {
    Field box = fixture.sharedPolicy(Engine.JAVA).actionSpace().fields().get(0);
    Map<Integer, Double> normalCdf = Map.of(-2, 0.02275, -1, 0.15866, 0, 0.5, 1, 0.84134);
    int compared = 0;
    for (int row = 0; row < 4; row++) {
      float[][] actions = drawManyActions(fixture, row);
      for (int i = 0; i < box.size(); i++) {
        double[] values = columnAsDoubles(actions, i);
        double low = box.low(i);
        double high = box.high(i);
        assertTrue(Arrays.stream(values).allMatch(value -> value >= low && value <= high));
        for (int z : normalCdf.keySet()) {
          double raw =
              fixture.recordedArray("mean")[row][i] + z * fixture.recordedArray("std")[row][i];
          double limit =
              fixture == Fixture.GAUSSIAN ? raw : low + (Math.tanh(raw) + 1) / 2 * (high - low);
          if (limit > low + 0.01 && limit < high - 0.01) {
            double below = Arrays.stream(values).filter(value -> value < limit).count();
            assertEquals(normalCdf.get(z), below / DRAWS, FREQUENCY_ERROR);
            compared++;
          }
        }
      }
    }
    assertTrue(compared >= 12, "Too few quantiles lay within the bounds");
  }

  private static double[] columnAsDoubles(float[][] rows, int index) {
    return Arrays.stream(rows).mapToDouble(row -> row[index]).toArray();
  }

  @ParameterizedTest
  @EnumSource(names = {"ONNX_RUNTIME", "TENSORFLOW"})
  void aSeedGivesTheSameActionsOnEveryEngine(Engine engine) {
    for (Fixture fixture : STOCHASTIC) {
      PolicyRunner java = fixture.sharedPolicy(Engine.JAVA).newRunner(7);
      PolicyRunner other = fixture.sharedPolicy(engine).newRunner(7);
      for (int row = 0; row < fixture.rowCount(); row++) {
        assertArrayEquals(sampleAtRow(fixture, java, row), sampleAtRow(fixture, other, row), 1e-4f);
      }
    }
  }

  @Test
  void otherSeedsAndNoSeedGiveOtherActions() {
    Policy policy = Fixture.SQUASHED.sharedPolicy(Engine.JAVA);
    float[] zeros = new float[7];
    assertFalse(
        Arrays.equals(
            policy.newRunner(1).sampleAction(zeros), policy.newRunner(2).sampleAction(zeros)));
    assertFalse(
        Arrays.equals(
            policy.newRunner().sampleAction(zeros), policy.newRunner().sampleAction(zeros)));
  }

  @Test
  void doublesSampleAsFloatsDo() {
    Fixture fixture = Fixture.OPTIONAL_MASK;
    PolicyRunner narrow = fixture.sharedPolicy(Engine.JAVA).newRunner(1);
    PolicyRunner wide = fixture.sharedPolicy(Engine.JAVA).newRunner(1);
    for (int row = 0; row < fixture.rowCount(); row++) {
      float[] floats = fixture.observation(row);
      double[] doubles = fixture.observationAsDoubles(row);
      boolean[] mask = fixture.mask(row);
      assertArrayEquals(narrow.sampleAction(floats), wide.sampleAction(doubles));
      assertArrayEquals(narrow.sampleAction(floats, mask), wide.sampleAction(doubles, mask));
      fixture.assertMatchesRecorded("mean", row, wide.getDistribution(doubles).mean());
      fixture.assertMatchesRecorded(
          "probs", row, wide.getDistribution(doubles, mask).probabilities());
    }
  }

  /**
   * Tests that the random stream is SplitMix64, because a seed that users have written down must
   * give the same samples on every JDK.
   */
  @Test
  void theRandomStreamIsSplitMix64() {
    NoiseGenerator noise =
        new NoiseGenerator(new MetadataReader(Map.of("sb2jvm.noise", "logistic:100")));
    float[] values = new float[noise.size];
    noise.fillFromStreamPosition(NoiseGenerator.startPositionForSeed(42), values);
    SplittableRandom reference = new SplittableRandom(NoiseGenerator.startPositionForSeed(42));
    for (float value : values) {
      assertEquals(reference.nextDouble(), 1 / (1 + Math.exp(-value)), 1e-6);
    }
  }

  @Test
  void aPolicyThatCannotSampleSaysWhy() {
    PolicyRunner deterministic = Fixture.DETERMINISTIC.sharedPolicy(Engine.JAVA).newRunner();
    assertRefused(
        UnsupportedOperationException.class,
        () -> deterministic.sampleAction(new float[6]),
        "TD3",
        "no distribution");
    try (PolicyRunner plain = PolicyRunner.load(Fixture.GAUSSIAN.filePath("plain.onnx"))) {
      assertFalse(plain.policy().canSample());
      assertRefused(
          UnsupportedOperationException.class,
          () -> plain.getDistribution(new float[7]),
          "--sampling");
    }
  }
}
