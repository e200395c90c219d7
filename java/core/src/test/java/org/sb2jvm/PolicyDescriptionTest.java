package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.sb2jvm.MessageAssertions.assertMentions;
import static org.sb2jvm.MessageAssertions.assertRefused;

import java.util.List;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;

/** Tests what a loaded policy reports about itself: its spaces, flags and provenance. */
class PolicyDescriptionTest {
  @Test
  void aNativeEngineHasItsOwnKernels() {
    assertEquals(Kernels.NATIVE, Fixture.GAUSSIAN.sharedPolicy(Engine.ONNX_RUNTIME).kernels());
  }

  @EachEngine
  void fieldsFollowTheCheckpointsDictSpace(Engine engine) {
    Policy policy = Fixture.DICT.sharedPolicy(engine);
    Space space = policy.observationSpace();
    assertEquals(12, space.size());
    assertEquals(
        List.of("speed@0", "gear@3", "lamps@4", "grid@6", "axles@10"),
        space.fields().stream().map(f -> f.name() + "@" + f.offset()).collect(Collectors.toList()));
    assertEquals(Field.Kind.DISCRETE, space.field("gear").kind());
    assertEquals(3, space.field("gear").high(0));
    assertArrayEquals(new int[] {2, 2}, space.field("grid").shape());
    assertEquals(Float.NEGATIVE_INFINITY, space.field("grid").low(3));
    assertEquals(-0.5, policy.actionSpace().fields().get(0).low(2));
    assertRefused(IllegalArgumentException.class, () -> space.field("sped"), "sped", "speed, gear");
  }

  @Test
  void stateRewardSamplingAndMaskFlagsMatchTheFixture() {
    for (Fixture fixture : Fixture.values()) {
      Policy policy = fixture.sharedPolicy(Engine.JAVA);
      assertEquals(fixture.hasRecordedArray("episode_start"), policy.isStateful());
      assertEquals(fixture.hasRecordedArray("prev_reward"), policy.readsReward());
      assertEquals(
          fixture.hasRecordedArray("probs") || fixture.hasRecordedArray("mean"),
          policy.canSample());
      assertEquals(
          fixture.hasRecordedArray("mask") ? fixture.mask(0).length : 0, policy.maskSize());
    }
  }

  @EachEngine
  void provenanceNamesTheSource(Engine engine) {
    Policy policy = Fixture.SQUASHED.sharedPolicy(engine);
    Provenance provenance = policy.provenance();
    assertEquals("SAC", provenance.algorithm());
    assertEquals("model.zip", provenance.checkpoint());
    assertMentions(provenance.trainer(), "Stable-Baselines");
    assertMentions(String.join("\n", provenance.notes()), "VecNormalize");
    assertMentions(policy.toString(), "SAC", provenance.checksum(), engine.name(), "Box(");
  }
}
