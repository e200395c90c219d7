package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.sb2jvm.MessageAssertions.assertMentions;
import static org.sb2jvm.MessageAssertions.assertRefused;
import static org.sb2jvm.ObservationFinding.Kind.NEVER_CHANGES;
import static org.sb2jvm.ObservationFinding.Kind.OUT_OF_BOUNDS;
import static org.sb2jvm.ObservationFinding.Kind.UNLIKE_TRAINING;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/**
 * Tests the observation check's rules on made-up environments. A benchmark measures the check on
 * real ones.
 */
class ObservationCheckTest {
  private static final double[] MEAN = {0, 0.05, 40, 0, -3};
  private static final double[] STD = {2, 0.3, 5, 25, 0.5};
  private static final int STEPS = 600;

  /** Builds an export's observation metadata for a test, as docs/format.md defines it. */
  private static final class MetadataBuilder {
    private final Map<String, String> keys = new HashMap<>();
    private int fields;
    private int size;

    MetadataBuilder addField(String name, String kind, String shape, String low, String high) {
      String prefix = "sb2jvm.observation." + fields++ + ".";
      Map.of(
              "name", name, "kind", kind, "offset", "" + size, "shape", shape, "low", low, "high",
              high)
          .forEach((key, value) -> keys.put(prefix + key, value));
      size +=
          Arrays.stream(shape.split(",")).mapToInt(Integer::parseInt).reduce(1, (a, b) -> a * b);
      return this;
    }

    MetadataBuilder addStatsTable(String name, double[]... lines) {
      ByteBuffer bytes = ByteBuffer.allocate(4 * lines.length * lines[0].length);
      bytes.order(ByteOrder.LITTLE_ENDIAN);
      Arrays.stream(lines).flatMapToDouble(Arrays::stream).forEach(x -> bytes.putFloat((float) x));
      keys.put("sb2jvm.check." + name + ".entries", "" + lines.length);
      keys.put("sb2jvm.check." + name, Base64.getEncoder().encodeToString(bytes.array()));
      return this;
    }

    ObservationCheck newCheck() {
      keys.put("sb2jvm.observation.space", "the space");
      keys.put("sb2jvm.observation.size", "" + size);
      keys.put("sb2jvm.observation.fields", "" + fields);
      MetadataReader all = new MetadataReader(keys);
      return new ObservationCheck(new Space(all.withPrefix("observation")), all);
    }
  }

  private static MetadataBuilder boundedBoxMetadata(String low, String high) {
    return new MetadataBuilder().addField("", "box", "5", low, high);
  }

  private static MetadataBuilder unboundedBoxMetadata() {
    return boundedBoxMetadata("-Infinity", "Infinity");
  }

  private static MetadataBuilder withTrainingStats(MetadataBuilder described) {
    double[][] lines = new double[MEAN.length][];
    Arrays.setAll(lines, i -> new double[] {i, MEAN[i], STD[i]});
    return described.addStatsTable("training", lines);
  }

  /**
   * Adds statistics of recorded play to the metadata. Their spread is {@code width} times that of
   * training, and they are worth 200 independent samples.
   */
  private static MetadataBuilder withRecordedStats(MetadataBuilder described, double width) {
    double[][] lines = new double[MEAN.length][];
    for (int i = 0; i < lines.length; i++) {
      double std = width * STD[i];
      double usualSize = Math.max(Math.abs(MEAN[i]), 0.67 * std);
      lines[i] =
          new double[] {i, MEAN[i], std, MEAN[i] - 3 * std, MEAN[i] + 3 * std, usualSize, 1, 200};
    }
    return described.addStatsTable("recorded", lines);
  }

  /**
   * Returns the check's findings for random observations whose spread is {@code width} times that
   * of training. {@code port} may alter each observation, to imitate a mistake.
   */
  private static List<ObservationFinding> findingsOfSimulatedPlay(
      MetadataBuilder described, double width, Consumer<double[]> port) {
    ObservationCheck check = described.newCheck();
    Random random = new Random(0);
    double[] observation = new double[MEAN.length];
    for (int step = 0; step < STEPS; step++) {
      Arrays.setAll(observation, i -> MEAN[i] + width * STD[i] * random.nextGaussian());
      port.accept(observation);
      check.add(observation);
    }
    return check.findings();
  }

  private static List<ObservationFinding> findingsWithTrainingStats(Consumer<double[]> port) {
    return findingsOfSimulatedPlay(withTrainingStats(unboundedBoxMetadata()), 1, port);
  }

  private static void assertOnlyFinding(
      List<ObservationFinding> findings,
      int index,
      ObservationFinding.Kind kind,
      String... phrases) {
    assertEquals(List.of(index), findingIndices(findings), findings.toString());
    assertEquals(kind, findings.get(0).kind());
    assertMentions(findings.get(0).toString(), phrases);
  }

  private static List<Integer> findingIndices(List<ObservationFinding> findings) {
    return findings.stream().map(ObservationFinding::index).toList();
  }

  private static void swapEntries(double[] observation, int first, int second) {
    double kept = observation[first];
    observation[first] = observation[second];
    observation[second] = kept;
  }

  @Test
  void correctObservationsHaveNoFindingHoweverSmallTheirSpread() {
    for (double width : new double[] {2, 1, 0.1, 0.005}) {
      assertEquals(
          List.of(),
          findingsOfSimulatedPlay(withTrainingStats(unboundedBoxMetadata()), width, right -> {}));
      assertEquals(List.of(), findingsOfSimulatedPlay(unboundedBoxMetadata(), width, right -> {}));
    }
    assertEquals("No findings", unboundedBoxMetadata().newCheck().toString());
  }

  @Test
  void aFewOutliersAreNoFinding() {
    int[] step = {0};
    assertEquals(
        List.of(), findingsWithTrainingStats(values -> values[3] *= step[0]++ < 10 ? 1000 : 1));
  }

  @Test
  void namesAWrongScaleFactor() {
    assertOnlyFinding(
        findingsWithTrainingStats(values -> values[1] = Math.toDegrees(values[1])),
        1,
        UNLIKE_TRAINING,
        "observation[1]",
        "Degrees in place of radians",
        "57.3");
    assertOnlyFinding(
        findingsWithTrainingStats(values -> values[3] = Math.toRadians(values[3])),
        3,
        UNLIKE_TRAINING,
        "Radians in place of degrees");
    List<ObservationFinding> millimetres = findingsWithTrainingStats(values -> values[2] *= 1000);
    assertOnlyFinding(
        millimetres,
        2,
        UNLIKE_TRAINING,
        "training had mean 40 and deviation 5",
        "factor of about 100");
    assertFalse(millimetres.toString().contains("egrees"));
  }

  @Test
  void namesAnOffsetAndASign() {
    assertOnlyFinding(
        findingsWithTrainingStats(values -> values[2] += 273),
        2,
        UNLIKE_TRAINING,
        "offset of about 273");
    assertOnlyFinding(
        findingsWithTrainingStats(values -> values[4] *= -1), 4, UNLIKE_TRAINING, "wrong sign");
  }

  @Test
  void namesBothEntriesOfASwap() {
    for (double width : new double[] {1, 0.5}) {
      List<ObservationFinding> findings =
          findingsOfSimulatedPlay(
              withTrainingStats(unboundedBoxMetadata()),
              width,
              values -> swapEntries(values, 0, 1));
      assertEquals(List.of(0, 1), findingIndices(findings).stream().sorted().toList());
      assertMentions(
          findings.toString(), "swapped with observation[0]", "swapped with observation[1]");
    }
  }

  @Test
  void playThatMovesSeveralEntriesIsGivenNoCause() {
    Consumer<double[]> wildPlay =
        values -> {
          values[0] *= 12;
          values[1] *= 3;
        };
    List<ObservationFinding> findings =
        findingsOfSimulatedPlay(withRecordedStats(unboundedBoxMetadata(), 1), 1, wildPlay);
    assertOnlyFinding(findings, 0, UNLIKE_TRAINING, "Other play can cause this too.");
    assertFalse(findings.toString().contains("looks"));
    assertOnlyFinding(
        findingsOfSimulatedPlay(
            withRecordedStats(unboundedBoxMetadata(), 1), 1, values -> values[0] *= 12),
        0,
        UNLIKE_TRAINING,
        "If this policy chose the actions, it looks scaled by a factor of about 11.7");
    MetadataBuilder narrow =
        withRecordedStats(boundedBoxMetadata("-6,-9,0,-99,-9", "6,9,99,99,9"), 1);
    assertOnlyFinding(
        findingsOfSimulatedPlay(narrow, 1, wildPlay),
        0,
        OUT_OF_BOUNDS,
        ". It looks scaled by a factor");
  }

  @Test
  void aFlagThatIsSetLessOftenWasNotSwapped() {
    MetadataBuilder described =
        unboundedBoxMetadata()
            .addStatsTable("training", new double[] {0, 0, 0.12}, new double[] {1, 0.2, 0.4});
    int[] step = {0};
    Consumer<double[]> wildPlay =
        values -> {
          values[0] *= 0.22;
          values[1] = step[0]++ % 70 == 0 ? 1 : 0;
        };
    assertEquals(List.of(), findingsOfSimulatedPlay(described, 1, wildPlay));
  }

  @Test
  void theStrongestFindingComesFirst() {
    Consumer<double[]> port =
        values -> {
          values[0] *= 10;
          values[3] *= 1000;
        };
    assertEquals(List.of(3, 0), findingIndices(findingsWithTrainingStats(port)));
  }

  @Test
  void recordedStatsCatchAMistakeThatTrainingStatsMiss() {
    Consumer<double[]> port = values -> values[0] *= 10;
    assertEquals(
        List.of(), findingsOfSimulatedPlay(withTrainingStats(unboundedBoxMetadata()), 0.1, port));
    assertEquals(
        List.of(),
        findingsOfSimulatedPlay(
            withRecordedStats(withTrainingStats(unboundedBoxMetadata()), 0.1), 0.1, right -> {}));
    assertOnlyFinding(
        findingsOfSimulatedPlay(
            withRecordedStats(withTrainingStats(unboundedBoxMetadata()), 0.1), 0.1, port),
        0,
        UNLIKE_TRAINING,
        "the recorded observations");
    assertOnlyFinding(
        findingsOfSimulatedPlay(
            withRecordedStats(unboundedBoxMetadata(), 1), 1, values -> values[3] /= 30),
        3,
        UNLIKE_TRAINING,
        "factor of about 0.03");
  }

  @Test
  void boundsMayBeOversteppedALittle() {
    MetadataBuilder described = boundedBoxMetadata("-4,-0.5236,30,-50,-4", "4,0.5236,50,50,-2");
    assertEquals(List.of(), findingsOfSimulatedPlay(described, 1, right -> {}));
    assertOnlyFinding(
        findingsOfSimulatedPlay(described, 0.3, values -> values[1] = Math.toDegrees(values[1])),
        1,
        OUT_OF_BOUNDS,
        "bounds, -0.524 to 0.524",
        "57.3");
  }

  @Test
  void boundsThatTrainingOversteppedAreNotEnforced() {
    assertEquals(
        List.of(),
        findingsOfSimulatedPlay(withTrainingStats(boundedBoxMetadata("-1", "1")), 1, right -> {}));
    assertEquals(
        List.of(),
        findingsOfSimulatedPlay(
            withRecordedStats(boundedBoxMetadata("-1", "1"), 1), 1, right -> {}));
  }

  @Test
  void anEntryThatWasNeverSetIsFoundWithOrWithoutStats() {
    for (MetadataBuilder described :
        List.of(
            unboundedBoxMetadata(),
            withTrainingStats(unboundedBoxMetadata()),
            withRecordedStats(unboundedBoxMetadata(), 1))) {
      assertOnlyFinding(
          findingsOfSimulatedPlay(described, 1, values -> values[3] = 0),
          3,
          NEVER_CHANGES,
          "it was 0 in all 600");
    }
  }

  @Test
  void entriesMayStayConstantForAGoodReason() {
    assertEquals(
        List.of(),
        findingsOfSimulatedPlay(
            unboundedBoxMetadata(), 1, sensorAtItsLimit -> sensorAtItsLimit[0] = 1));
    assertEquals(List.of(), findingsWithTrainingStats(goal -> Arrays.fill(goal, 0, 2, 0.2)));
    MetadataBuilder constantAndFlag =
        unboundedBoxMetadata()
            .addStatsTable("training", new double[] {0, 0, 1e-4}, new double[] {1, 0.1, 0.3});
    assertEquals(
        List.of(),
        findingsOfSimulatedPlay(constantAndFlag, 1, values -> Arrays.fill(values, 0, 2, 0)));
  }

  @Test
  void invalidValuesAreNamedByTheirField() {
    ObservationCheck check =
        new MetadataBuilder()
            .addField("gear", "discrete", "1", "0", "2")
            .addField("arm.angles", "box", "2", "-1", "1")
            .newCheck();
    check.add(new float[] {3, 0, Float.NaN});
    List<ObservationFinding> findings = check.findings();
    assertEquals(List.of(0, 2), findingIndices(findings));
    assertEquals("arm.angles", findings.get(1).field());
    assertMentions(
        check.toString(),
        "observation[0] (gear) was 3.0, expected a whole number from 0 to 2",
        "observation[2] (arm.angles[1]) was NaN");
    assertRefused(
        IllegalArgumentException.class,
        () -> check.add(new double[2]),
        "has 2 numbers, expected 3");
  }

  @Test
  void anImageHasOneFindingForAllItsPixels() {
    double[] pixels = new Random(0).ints(3 * 8 * 8, 0, 256).asDoubleStream().toArray();
    double[] scaled = Arrays.stream(pixels).map(pixel -> pixel / 255).toArray();
    assertEquals(List.of(), findingsOfImage("255", pixels));
    assertEquals(List.of(), findingsOfImage("1", scaled));
    assertOnlyFinding(
        findingsOfImage("255", scaled), 0, UNLIKE_TRAINING, "the image camera", "divided by 255");
    assertOnlyFinding(findingsOfImage("1", pixels), 0, OUT_OF_BOUNDS, "observation[0 to 191]");
  }

  private static List<ObservationFinding> findingsOfImage(String high, double[] pixels) {
    ObservationCheck check =
        new MetadataBuilder().addField("camera", "box", "3,8,8", "0", high).newCheck();
    check.add(pixels);
    return check.findings();
  }

  @Test
  void threadsMayShareACheck() {
    ObservationCheck check = unboundedBoxMetadata().newCheck();
    IntStream.range(0, 100_000).parallel().forEach(i -> check.add(new float[] {i, i, i, i, 7}));
    assertOnlyFinding(check.findings(), 4, NEVER_CHANGES, "in all 100000 observations");
  }

  @Test
  void aDamagedTableIsRefused() {
    MetadataBuilder described =
        unboundedBoxMetadata().addStatsTable("training", new double[] {5, 0, 1});
    assertRefused(PolicyException.class, described::newCheck, "check.training", "indices below 5");
  }

  @Test
  void anOldExportWithoutStatsIsJudgedByItsBounds() {
    try (Policy policy = Policy.loadResource(getClass(), "/format-1/model.onnx")) {
      ObservationCheck check = policy.newObservationCheck();
      Random random = new Random(0);
      for (int step = 0; step < STEPS; step++) {
        double[] observation = random.doubles(6, -1e6, 1e6).toArray();
        observation[5] = 0;
        check.add(observation);
      }
      assertOnlyFinding(check.findings(), 5, NEVER_CHANGES, "--against");
    }
  }
}
