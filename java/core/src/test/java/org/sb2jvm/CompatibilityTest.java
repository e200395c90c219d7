package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;
import static org.sb2jvm.MessageAssertions.assertRefused;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Base64;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Tests which policies {@link Policy#requireCompatible} accepts as a replacement for another. */
class CompatibilityTest {
  @TempDir Path folder;

  @EachEngine
  void anotherAlgorithmInTheSameSpacesIsCompatible(Engine engine) {
    Policy current = Fixture.GAUSSIAN.sharedPolicy(Engine.JAVA);
    assertDoesNotThrow(() -> current.requireCompatible(Fixture.SQUASHED.sharedPolicy(engine)));
  }

  @Test
  void otherSpacesAreNotCompatible() {
    Policy current = Fixture.DETERMINISTIC.sharedPolicy(Engine.JAVA);
    assertIncompatible(current, Fixture.GAUSSIAN.sharedPolicy(Engine.JAVA), "observation field 0");
    assertIncompatible(current, Fixture.CATEGORICAL.sharedPolicy(Engine.JAVA), "action field 0");
  }

  @Test
  void spacesOfEqualSizeWithOtherFieldsAreNotCompatible() throws IOException {
    Policy current = Fixture.DICT.sharedPolicy(Engine.JAVA);
    EditedExport reordered =
        new EditedExport(Fixture.DICT, Engine.JAVA)
            .setMetadata("observation.0.name", "grid")
            .setMetadata("observation.3.name", "speed");
    assertIncompatible(
        current, reordered.withValidChecksum().load(folder), "field 0 is grid", "expected speed");
    EditedExport rescaled =
        new EditedExport(Fixture.DICT, Engine.JAVA).setMetadata("action.0.high", "9");
    assertIncompatible(current, rescaled.withValidChecksum().load(folder), "action field 0", "9.0");
  }

  @Test
  void aMaskThatBecomesRequiredIsNotCompatible() throws IOException {
    Fixture fixture = Fixture.OPTIONAL_MASK;
    Policy other =
        new EditedExport(fixture, Engine.JAVA)
            .setMetadata("mask", "required")
            .withValidChecksum()
            .load(folder);
    assertIncompatible(
        fixture.sharedPolicy(Engine.JAVA), other, "mask is required, expected optional");
  }

  @Test
  void aMaskThatMovesWithinTheObservationIsNotCompatible() throws IOException {
    Fixture fixture = Fixture.OBSERVED_MASK;
    Policy other =
        new EditedExport(fixture, Engine.JAVA)
            .setMetadata("mask.heads", "1:2")
            .withValidChecksum()
            .load(folder);
    assertIncompatible(fixture.sharedPolicy(Engine.JAVA), other, "mask layout is [1]");
  }

  @Test
  void samplingMayBeGainedButNotLost() {
    Policy sampling = Fixture.CATEGORICAL.sharedPolicy(Engine.JAVA);
    try (Policy plain = Policy.load(Fixture.CATEGORICAL.filePath("plain.onnx"))) {
      assertIncompatible(sampling, plain, "sampleAction would throw", "--sampling");
      assertDoesNotThrow(() -> plain.requireCompatible(sampling));
    }
  }

  @Test
  void aSelfTestMayBeGainedButNotLost() throws IOException {
    Policy plain = Fixture.RELU.sharedPolicy(Engine.JAVA);
    Policy tested =
        new EditedExport(Fixture.RELU, Engine.JAVA)
            .setMetadata("test.rows", "1")
            .setMetadata("test.obs", base64Zeros(plain.observationSpace()))
            .setMetadata("test.action", base64Zeros(plain.actionSpace()))
            .withValidChecksum()
            .load(folder);
    assertIncompatible(tested, plain, "selfTest() would throw");
    assertDoesNotThrow(() -> plain.requireCompatible(tested));
  }

  private static String base64Zeros(Space space) {
    return Base64.getEncoder().encodeToString(new byte[space.size() * Float.BYTES]);
  }

  private static void assertIncompatible(Policy current, Policy other, String... phrases) {
    assertRefused(IllegalArgumentException.class, () -> current.requireCompatible(other), phrases);
  }
}
