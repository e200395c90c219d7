package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;
import static org.sb2jvm.Checks.assertRefused;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Base64;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Which policy may take another's place. */
class CompatibilityTest {
  @TempDir Path folder;

  @EachEngine
  void anotherAlgorithmInTheSameSpacesIsCompatible(Engine engine) {
    Policy current = Fixture.GAUSSIAN.policy(Engine.JAVA);
    assertDoesNotThrow(() -> current.requireCompatible(Fixture.SQUASHED.policy(engine)));
  }

  @Test
  void otherSpacesAreNot() {
    Policy current = Fixture.DETERMINISTIC.policy(Engine.JAVA);
    assertIncompatible(current, Fixture.GAUSSIAN.policy(Engine.JAVA), "observation field 0");
    assertIncompatible(current, Fixture.CATEGORICAL.policy(Engine.JAVA), "action field 0");
  }

  @Test
  void equalSizesHideNoDifference() throws IOException {
    Policy current = Fixture.DICT.policy(Engine.JAVA);
    EditedExport reordered =
        new EditedExport(Fixture.DICT, Engine.JAVA)
            .set("observation.0.name", "grid")
            .set("observation.3.name", "speed");
    assertIncompatible(current, reordered.sign().load(folder), "field 0 is grid", "expected speed");
    EditedExport rescaled = new EditedExport(Fixture.DICT, Engine.JAVA).set("action.0.high", "9");
    assertIncompatible(current, rescaled.sign().load(folder), "action field 0", "9.0");
  }

  @Test
  void aMaskThatBecomesRequiredIsNotCompatible() throws IOException {
    Fixture fixture = Fixture.OPTIONAL_MASK;
    Policy other =
        new EditedExport(fixture, Engine.JAVA).set("mask", "required").sign().load(folder);
    assertIncompatible(fixture.policy(Engine.JAVA), other, "mask is required, expected optional");
  }

  @Test
  void aMaskThatMovesWithinTheObservationIsNotCompatible() throws IOException {
    Fixture fixture = Fixture.OBSERVED_MASK;
    Policy other =
        new EditedExport(fixture, Engine.JAVA).set("mask.heads", "1:2").sign().load(folder);
    assertIncompatible(fixture.policy(Engine.JAVA), other, "mask layout is [1]");
  }

  @Test
  void samplingMayBeGainedButNotLost() {
    Policy sampling = Fixture.CATEGORICAL.policy(Engine.JAVA);
    try (Policy plain = Policy.load(Fixture.CATEGORICAL.file("plain.onnx"))) {
      assertIncompatible(sampling, plain, "sampleAction would throw", "--sampling");
      assertDoesNotThrow(() -> plain.requireCompatible(sampling));
    }
  }

  @Test
  void aSelfTestMayBeGainedButNotLost() throws IOException {
    Policy plain = Fixture.RELU.policy(Engine.JAVA);
    Policy tested =
        new EditedExport(Fixture.RELU, Engine.JAVA)
            .set("test.rows", "1")
            .set("test.obs", zeros(plain.observationSpace()))
            .set("test.action", zeros(plain.actionSpace()))
            .sign()
            .load(folder);
    assertIncompatible(tested, plain, "selfTest() would throw");
    assertDoesNotThrow(() -> plain.requireCompatible(tested));
  }

  private static String zeros(Space space) {
    return Base64.getEncoder().encodeToString(new byte[space.size() * Float.BYTES]);
  }

  private static void assertIncompatible(Policy current, Policy other, String... phrases) {
    assertRefused(IllegalArgumentException.class, () -> current.requireCompatible(other), phrases);
  }
}
