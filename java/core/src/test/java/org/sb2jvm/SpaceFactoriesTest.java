package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

class SpaceFactoriesTest {
  @Test
  void aDictIsSortedAndNestedPartsAreNamedByTheirPath() {
    Space pair = Space.tuple(Space.multiBinary(2), Space.discrete(3, 1));
    Space space = Space.dict(Map.of("speed", Space.box(0, 9), "pair", pair));
    assertEquals(
        List.of("pair.0", "pair.1", "speed"), space.fields().stream().map(Field::name).toList());
    ObservationBuilder builder = space.newObservationBuilder();
    builder.set("speed", 7).set("pair.1", 3).set("pair.0", true, false);
    assertArrayEquals(new double[] {1, 0, 3, 7}, builder.build());
    assertEquals(3, space.getInt(new float[] {1, 0, 3, 7}, "pair.1"));
  }

  @Test
  void anImpossibleSpaceIsRefused() {
    List<Executable> mistakes =
        List.of(
            () -> Space.discrete(0),
            () -> Space.discrete(20_000_000),
            () -> Space.multiDiscrete(),
            () -> Space.multiDiscrete(2, 0),
            () -> Space.multiBinary(-1),
            () -> Space.box(1, 0, 2),
            () -> Space.box(Double.NaN, 0, 2),
            () -> Space.box(0, 1, 1 << 16, 1 << 16),
            () -> Space.box(new double[2], new double[3]),
            () -> Space.dict(Map.of()));
    for (Executable mistake : mistakes) {
      assertThrows(IllegalArgumentException.class, mistake);
    }
  }
}
