package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.sb2jvm.MessageAssertions.assertRefused;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Arrays;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Tests that observations are built, and actions read, by the names of their fields. */
class FieldsTest {
  private static final Policy POLICY = Fixture.DICT.sharedPolicy(Engine.JAVA);
  private static final Space SPACE = POLICY.observationSpace();

  private static ObservationBuilder builderFilledFromRecordedRow(int row) {
    ObservationBuilder builder = POLICY.newObservationBuilder();
    for (int i = SPACE.fields().size() - 1; i >= 0; i--) {
      String name = SPACE.fields().get(i).name();
      builder.set(name, SPACE.get(Fixture.DICT.observation(row), name));
    }
    return builder;
  }

  @Test
  void fieldsInAnyOrderGiveTheTrainersAction() {
    for (int row = 0; row < Fixture.DICT.rowCount(); row++) {
      double[] observation = builderFilledFromRecordedRow(row).build();
      assertArrayEquals(Fixture.DICT.observationAsDoubles(row), observation);
      Fixture.DICT.assertAction(row, POLICY.newRunner().getAction(observation));
    }
  }

  private static double[] builtValuesOfField(ObservationBuilder builder, String name) {
    Field field = SPACE.field(name);
    return Arrays.copyOfRange(builder.build(), field.offset(), field.offset() + field.size());
  }

  @Test
  void valuesOfEveryTypeKeepTheirDigits() {
    ObservationBuilder builder = builderFilledFromRecordedRow(0);
    double[] before = builder.build();
    builder.set("gear", 1_700_000_001_234L).set("lamps", true, false);
    builder.set("axles", new int[] {16_777_217, 1});
    assertArrayEquals(new double[] {1_700_000_001_234.0}, builtValuesOfField(builder, "gear"));
    assertArrayEquals(new double[] {1, 0}, builtValuesOfField(builder, "lamps"));
    assertArrayEquals(new double[] {16_777_217, 1}, builtValuesOfField(builder, "axles"));
    assertArrayEquals(Fixture.DICT.observationAsDoubles(0), before);
  }

  @Test
  void builderErrorsNameTheMistake() {
    ObservationBuilder builder = POLICY.newObservationBuilder();
    Field foreign = POLICY.actionSpace().fields().get(0);
    Class<IllegalArgumentException> bad = IllegalArgumentException.class;
    assertRefused(bad, () -> builder.set("gears", 1), "gear,", "found gears");
    assertRefused(bad, () -> builder.set("gear", 1, 2), "gear was given 2 numbers, expected 1");
    assertRefused(bad, () -> builder.set(foreign, new double[foreign.size()]), "no part of");
    assertRefused(
        IllegalStateException.class, builder::build, SPACE.fields().get(0).name() + " is not set");
  }

  @Test
  void aPartOfAnActionIsRead() {
    Space space = Fixture.OPTIONAL_MASK.sharedPolicy(Engine.JAVA).actionSpace();
    float[] action = {0.25f, -0.5f, 2, 1};
    assertArrayEquals(new float[] {0.25f, -0.5f}, space.get(action, "continuous"));
    assertArrayEquals(new float[] {2, 1}, space.get(action, "discrete"));
    assertRefused(IllegalArgumentException.class, () -> space.get(new float[9], ""), "9 numbers");
  }

  @Test
  void onlyADiscreteFieldIsReadAsAnInt() {
    float[] flat = new float[SPACE.size()];
    flat[SPACE.field("gear").offset()] = 2;
    assertEquals(2, SPACE.getInt(flat, "gear"));
    assertRefused(IllegalArgumentException.class, () -> SPACE.getInt(flat, "lamps"), "DISCRETE");
  }

  @Test
  void aNameThatTwoFieldsShareIsRefused(@TempDir Path folder) throws IOException {
    EditedExport export = new EditedExport(Fixture.DICT, Engine.JAVA);
    export.setMetadata("observation.0.name", "twin").setMetadata("observation.1.name", "twin");
    Space space = export.withValidChecksum().load(folder).observationSpace();
    assertRefused(IllegalArgumentException.class, () -> space.field("twin"), "exactly one");
  }
}
