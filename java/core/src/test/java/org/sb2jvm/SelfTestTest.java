package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.sb2jvm.Checks.assertRefused;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** {@link Policy#selfTest}, on exports that are given their case's recorded rows. */
class SelfTestTest {
  @TempDir Path folder;

  private static String encode(float[][] rows) {
    ByteBuffer bytes = ByteBuffer.allocate(rows.length * rows[0].length * Float.BYTES);
    Arrays.stream(rows).forEach(bytes.order(ByteOrder.LITTLE_ENDIAN).asFloatBuffer()::put);
    return Base64.getEncoder().encodeToString(bytes.array());
  }

  private static EditedExport withRows(Fixture fixture, Engine engine) throws IOException {
    EditedExport export = new EditedExport(fixture, engine).set("test.rows", "" + fixture.rows());
    for (String name : List.of("obs", "action", "episode_start", "mask", "prev_reward")) {
      if (fixture.has(name)) {
        export.set("test." + name, encode(fixture.column(name)));
      }
    }
    return export;
  }

  /** Loads the fixture with one stored value of row 5 moved by {@code shift * (1 + abs(value))}. */
  private Policy withShift(Fixture fixture, float shift) throws IOException {
    float[][] actions = fixture.column("action").clone();
    actions[5] = actions[5].clone();
    actions[5][0] += shift * (1 + Math.abs(actions[5][0]));
    return withRows(fixture, Engine.JAVA).set("test.action", encode(actions)).sign().load(folder);
  }

  @EachEngine
  void replaysEpisodesMasksAndRewards(Engine engine) throws IOException {
    for (Fixture fixture : List.of(Fixture.GAUSSIAN, Fixture.REQUIRED_MASK, Fixture.REWARDED)) {
      try (Policy policy = withRows(fixture, engine).sign().load(folder)) {
        assertEquals(fixture.rows(), policy.selfTest());
      }
    }
  }

  @Test
  void continuousValuesHaveATolerance() throws IOException {
    assertEquals(64, withShift(Fixture.GAUSSIAN, 0.8e-4f).selfTest());
    assertRefused(PolicyException.class, withShift(Fixture.GAUSSIAN, 1.2e-4f)::selfTest, "row 5");
  }

  @Test
  void discreteValuesHaveNone() throws IOException {
    assertRefused(PolicyException.class, withShift(Fixture.CATEGORICAL, 1e-5f)::selfTest, "row 5");
  }

  @Test
  void anExportWithoutRowsDoesNotPass() {
    Policy policy = Fixture.GAUSSIAN.policy(Engine.JAVA);
    assertFalse(policy.hasSelfTest());
    assertRefused(UnsupportedOperationException.class, policy::selfTest, "--python");
  }

  @Test
  void rowsOfTheWrongSizeAreRefusedAtLoad() throws IOException {
    EditedExport export = withRows(Fixture.GAUSSIAN, Engine.JAVA).set("test.rows", "2000000000");
    assertRefused(PolicyException.class, () -> export.sign().load(folder), "sb2jvm.test.obs");
  }
}
