package org.sb2jvm;

import static org.sb2jvm.Checks.assertRefused;

import java.util.Arrays;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Bad input is refused with what was found and what was expected. */
class BadInputTest {
  private static PolicyRunner runner(Fixture fixture) {
    return fixture.policy(Engine.JAVA).newRunner();
  }

  private static void assertBad(Executable call, String... phrases) {
    assertRefused(IllegalArgumentException.class, call, phrases);
  }

  @Test
  void wrongLengths() {
    PolicyRunner runner = runner(Fixture.GAUSSIAN);
    assertBad(() -> runner.getAction(new float[8]), "8 numbers", "expected 7", "Box(");
    assertBad(() -> runner.getAction(new double[0]), "0 numbers", "expected 7");
    assertBad(() -> runner.getActionInto(new float[7], new float[4]), "4 entries", "expected 3");
  }

  @ParameterizedTest
  @ValueSource(doubles = {Double.NaN, Double.POSITIVE_INFINITY, Double.NEGATIVE_INFINITY, -1e39})
  void numbersThatNoFiniteFloatHolds(double value) {
    PolicyRunner runner = runner(Fixture.GAUSSIAN);
    double[] wide = {0, 0, 0, 0, 0, 0, value};
    float[] narrow = {0, 0, (float) value, 0, 0, 0, 0};
    assertBad(() -> runner.getAction(wide), "observation[6] is " + value, "finite");
    assertBad(() -> runner.getAction(narrow), "observation[2] is " + (float) value);
    assertBad(() -> runner(Fixture.REWARDED).reward(value), "reward is " + value);
  }

  @ParameterizedTest
  @ValueSource(floats = {-1, 23, 1.5f, 1e30f})
  void discreteValuesOutsideTheSpace(float value) {
    assertBad(
        () -> runner(Fixture.BERNOULLI).getAction(new float[] {value}),
        "is " + value,
        "whole number from 0 to 22");
  }

  @Test
  void aBadValueInADictIsNamedByItsField() {
    PolicyRunner runner = runner(Fixture.DICT);
    for (String name : new String[] {"gear", "lamps", "axles"}) {
      Field field = runner.policy().observationSpace().field(name);
      float[] observation = Fixture.DICT.observation(0);
      observation[field.offset() + field.size() - 1] = field.high(field.size() - 1) + 1;
      assertBad(() -> runner.getAction(observation), "in field " + name);
    }
  }

  @Test
  void masksThatDoNotFit() {
    PolicyRunner runner = runner(Fixture.REQUIRED_MASK);
    float[] observation = Fixture.REQUIRED_MASK.observation(0);
    boolean[] secondHeadEmpty = {true, true, true, false, false, false, false, true, true};
    assertBad(() -> runner.getAction(observation), "never acts without", "boolean[9]");
    assertBad(() -> runner.getAction(observation, new boolean[3]), "3 entries", "expected 9");
    assertBad(() -> runner.getAction(observation, secondHeadEmpty), "head 1", "mask[3] to mask[6]");
    assertBad(
        () -> runner(Fixture.GAUSSIAN).getAction(new float[7], new boolean[3]), "takes no mask");
  }

  @Test
  void aMaskInsideTheObservation() {
    PolicyRunner runner = runner(Fixture.OBSERVED_MASK);
    float[] observation = Fixture.OBSERVED_MASK.observation(0);
    assertBad(() -> runner.getAction(observation, new boolean[5]), "from the observation");
    Field mask = runner.policy().observationSpace().field("action_mask");
    Arrays.fill(observation, mask.offset(), mask.offset() + mask.size(), 0);
    assertBad(() -> runner.getAction(observation), "fully masked", "observation[");
  }

  @Test
  void nullIsNotTakenForAllowAll() {
    PolicyRunner runner = runner(Fixture.OPTIONAL_MASK);
    float[] observation = Fixture.OPTIONAL_MASK.observation(0);
    float[][] batch = {observation};
    assertRefused(NullPointerException.class, () -> runner.getAction(observation, null), "mask");
    assertRefused(
        NullPointerException.class,
        () -> runner.policy().getActions(batch, new boolean[1][]),
        "mask");
    assertRefused(
        NullPointerException.class, () -> runner.getAction((float[]) null), "observation");
  }

  /** From a few rows on, a batch is first checked as a whole. */
  @Test
  void aLongerBatchRefusesWhatASingleCallDoes() {
    assertLastRowBad(Fixture.GAUSSIAN, new float[8], "8 numbers");
    assertLastRowBad(Fixture.GAUSSIAN, new float[] {0, 0, 0, 0, 0, 0, Float.NaN}, "is NaN");
    assertLastRowBad(Fixture.BERNOULLI, new float[] {23}, "whole number");
    Policy masked = Fixture.REQUIRED_MASK.policy(Engine.JAVA);
    assertBad(() -> masked.getActions(Fixture.REQUIRED_MASK.column("obs")), "never acts without");
    Policy unmasked = Fixture.GAUSSIAN.policy(Engine.JAVA);
    assertBad(() -> unmasked.getActions(new float[9][7], new boolean[9][3]), "takes no mask");
    assertRefused(NullPointerException.class, () -> unmasked.getActions(new float[9][]), "Row 0");
  }

  private static void assertLastRowBad(Fixture fixture, float[] observation, String phrase) {
    float[][] batch = Arrays.copyOf(fixture.column("obs"), 9);
    batch[8] = observation;
    assertBad(() -> fixture.policy(Engine.JAVA).getActions(batch), "Row 8", phrase);
  }

  @Test
  void aBatchNamesTheBadRow() {
    Policy policy = Fixture.OPTIONAL_MASK.policy(Engine.JAVA);
    float[][] batch = {new float[11], new float[2]};
    assertBad(() -> policy.getActions(batch), "Row 1", "expected 11");
    assertBad(() -> policy.getActions(batch, new boolean[3][5]), "3 masks", "expected 2");
    assertBad(() -> policy.getActions(batch, new boolean[2][5]), "Row 0", "fully masked");
  }
}
