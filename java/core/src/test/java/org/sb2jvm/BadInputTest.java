package org.sb2jvm;

import static org.sb2jvm.MessageAssertions.assertRefused;

import java.util.Arrays;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Tests that a bad observation, mask or reward is refused with a message that says what was found
 * and what was expected.
 */
class BadInputTest {
  private static PolicyRunner newRunner(Fixture fixture) {
    return fixture.sharedPolicy(Engine.JAVA).newRunner();
  }

  private static void assertIllegalArgument(Executable call, String... phrases) {
    assertRefused(IllegalArgumentException.class, call, phrases);
  }

  @Test
  void arraysOfTheWrongLengthAreRefused() {
    PolicyRunner runner = newRunner(Fixture.GAUSSIAN);
    assertIllegalArgument(() -> runner.getAction(new float[8]), "8 numbers", "expected 7", "Box(");
    assertIllegalArgument(() -> runner.getAction(new double[0]), "0 numbers", "expected 7");
    assertIllegalArgument(
        () -> runner.getActionInto(new float[7], new float[4]), "4 entries", "expected 3");
  }

  @ParameterizedTest
  @ValueSource(doubles = {Double.NaN, Double.POSITIVE_INFINITY, Double.NEGATIVE_INFINITY, -1e39})
  void numbersThatNoFiniteFloatHoldsAreRefused(double value) {
    PolicyRunner runner = newRunner(Fixture.GAUSSIAN);
    double[] wide = {0, 0, 0, 0, 0, 0, value};
    float[] narrow = {0, 0, (float) value, 0, 0, 0, 0};
    assertIllegalArgument(() -> runner.getAction(wide), "observation[6] is " + value, "finite");
    assertIllegalArgument(() -> runner.getAction(narrow), "observation[2] is " + (float) value);
    assertIllegalArgument(() -> newRunner(Fixture.REWARDED).reward(value), "reward is " + value);
  }

  @ParameterizedTest
  @ValueSource(floats = {-1, 23, 1.5f, 1e30f})
  void discreteValuesOutsideTheSpaceAreRefused(float value) {
    assertIllegalArgument(
        () -> newRunner(Fixture.BERNOULLI).getAction(new float[] {value}),
        "is " + value,
        "whole number from 0 to 22");
  }

  @Test
  void aBadValueInADictIsNamedByItsField() {
    PolicyRunner runner = newRunner(Fixture.DICT);
    for (String name : new String[] {"gear", "lamps", "axles"}) {
      Field field = runner.policy().observationSpace().field(name);
      float[] observation = Fixture.DICT.observation(0);
      observation[field.offset() + field.size() - 1] = field.high(field.size() - 1) + 1;
      assertIllegalArgument(() -> runner.getAction(observation), "in field " + name);
    }
  }

  @Test
  void missingOrInvalidMasksAreRefused() {
    PolicyRunner runner = newRunner(Fixture.REQUIRED_MASK);
    float[] observation = Fixture.REQUIRED_MASK.observation(0);
    boolean[] secondHeadEmpty = {true, true, true, false, false, false, false, true, true};
    assertIllegalArgument(() -> runner.getAction(observation), "never acts without", "boolean[9]");
    assertIllegalArgument(
        () -> runner.getAction(observation, new boolean[3]), "3 entries", "expected 9");
    assertIllegalArgument(
        () -> runner.getAction(observation, secondHeadEmpty), "head 1", "mask[3] to mask[6]");
    assertIllegalArgument(
        () -> newRunner(Fixture.GAUSSIAN).getAction(new float[7], new boolean[3]), "takes no mask");
  }

  @Test
  void aMaskInsideTheObservationIsChecked() {
    PolicyRunner runner = newRunner(Fixture.OBSERVED_MASK);
    float[] observation = Fixture.OBSERVED_MASK.observation(0);
    assertIllegalArgument(
        () -> runner.getAction(observation, new boolean[5]), "from the observation");
    Field mask = runner.policy().observationSpace().field("action_mask");
    Arrays.fill(observation, mask.offset(), mask.offset() + mask.size(), 0);
    assertIllegalArgument(() -> runner.getAction(observation), "fully masked", "observation[");
  }

  @Test
  void aNullMaskIsRefusedRatherThanAllowingAll() {
    PolicyRunner runner = newRunner(Fixture.OPTIONAL_MASK);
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

  /**
   * Tests that a batch refuses a bad row even when it is long enough to be validated as a whole
   * first.
   */
  @Test
  void aLongerBatchRefusesWhatASingleCallDoes() {
    assertLastRowIsRefused(Fixture.GAUSSIAN, new float[8], "8 numbers");
    assertLastRowIsRefused(Fixture.GAUSSIAN, new float[] {0, 0, 0, 0, 0, 0, Float.NaN}, "is NaN");
    assertLastRowIsRefused(Fixture.BERNOULLI, new float[] {23}, "whole number");
    Policy masked = Fixture.REQUIRED_MASK.sharedPolicy(Engine.JAVA);
    assertIllegalArgument(
        () -> masked.getActions(Fixture.REQUIRED_MASK.recordedArray("obs")), "never acts without");
    Policy unmasked = Fixture.GAUSSIAN.sharedPolicy(Engine.JAVA);
    assertIllegalArgument(
        () -> unmasked.getActions(new float[9][7], new boolean[9][3]), "takes no mask");
    assertRefused(NullPointerException.class, () -> unmasked.getActions(new float[9][]), "Row 0");
  }

  private static void assertLastRowIsRefused(Fixture fixture, float[] observation, String phrase) {
    float[][] batch = Arrays.copyOf(fixture.recordedArray("obs"), 9);
    batch[8] = observation;
    assertIllegalArgument(
        () -> fixture.sharedPolicy(Engine.JAVA).getActions(batch), "Row 8", phrase);
  }

  @Test
  void aBatchNamesTheBadRow() {
    Policy policy = Fixture.OPTIONAL_MASK.sharedPolicy(Engine.JAVA);
    float[][] batch = {new float[11], new float[2]};
    assertIllegalArgument(() -> policy.getActions(batch), "Row 1", "expected 11");
    assertIllegalArgument(
        () -> policy.getActions(batch, new boolean[3][5]), "3 masks", "expected 2");
    assertIllegalArgument(
        () -> policy.getActions(batch, new boolean[2][5]), "Row 0", "fully masked");
  }
}
