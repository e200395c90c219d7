package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.sb2jvm.Checks.assertMentions;
import static org.sb2jvm.Checks.assertRefused;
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

/** The check's rules, on made-up environments. Real ones are measured by a benchmark. */
class ObservationCheckTest {
  private static final double[] MEAN = {0, 0.05, 40, 0, -3};
  private static final double[] STD = {2, 0.3, 5, 25, 0.5};
  private static final int STEPS = 600;

  /** The metadata of an export, as docs/format.md defines it. */
  private static final class Described {
    private final Map<String, String> keys = new HashMap<>();
    private int fields;
    private int size;

    Described field(String name, String kind, String shape, String low, String high) {
      String prefix = "sb2jvm.observation." + fields++ + ".";
      Map.of(
              "name", name, "kind", kind, "offset", "" + size, "shape", shape, "low", low, "high",
              high)
          .forEach((key, value) -> keys.put(prefix + key, value));
      size +=
          Arrays.stream(shape.split(",")).mapToInt(Integer::parseInt).reduce(1, (a, b) -> a * b);
      return this;
    }

    Described table(String name, double[]... lines) {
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
      Keys all = new Keys(keys);
      return new ObservationCheck(new Space(all.section("observation")), all);
    }
  }

  private static Described bounded(String low, String high) {
    return new Described().field("", "box", "5", low, high);
  }

  private static Described unbounded() {
    return bounded("-Infinity", "Infinity");
  }

  private static Described withTraining(Described described) {
    double[][] lines = new double[MEAN.length][];
    Arrays.setAll(lines, i -> new double[] {i, MEAN[i], STD[i]});
    return described.table("training", lines);
  }

  /** The recorded play is {@code width} times as wide as training, and worth 200 values. */
  private static Described withRecording(Described described, double width) {
    double[][] lines = new double[MEAN.length][];
    for (int i = 0; i < lines.length; i++) {
      double std = width * STD[i];
      double usualSize = Math.max(Math.abs(MEAN[i]), 0.67 * std);
      lines[i] =
          new double[] {i, MEAN[i], std, MEAN[i] - 3 * std, MEAN[i] + 3 * std, usualSize, 1, 200};
    }
    return described.table("recorded", lines);
  }

  /** Plays with values that are {@code width} times as wide as in training, through a port. */
  private static List<ObservationFinding> play(
      Described described, double width, Consumer<double[]> port) {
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

  private static List<ObservationFinding> playNormalised(Consumer<double[]> port) {
    return play(withTraining(unbounded()), 1, port);
  }

  private static void assertOnly(
      List<ObservationFinding> findings,
      int index,
      ObservationFinding.Kind kind,
      String... phrases) {
    assertEquals(List.of(index), indices(findings), findings.toString());
    assertEquals(kind, findings.get(0).kind());
    assertMentions(findings.get(0).toString(), phrases);
  }

  private static List<Integer> indices(List<ObservationFinding> findings) {
    return findings.stream().map(ObservationFinding::index).toList();
  }

  private static void swap(double[] observation, int first, int second) {
    double kept = observation[first];
    observation[first] = observation[second];
    observation[second] = kept;
  }

  @Test
  void aRightPortHasNoFindingHoweverCalmItsPlay() {
    for (double width : new double[] {2, 1, 0.1, 0.005}) {
      assertEquals(List.of(), play(withTraining(unbounded()), width, right -> {}));
      assertEquals(List.of(), play(unbounded(), width, right -> {}));
    }
    assertEquals("No findings", unbounded().newCheck().toString());
  }

  @Test
  void oneCrashIsNoFinding() {
    int[] step = {0};
    assertEquals(List.of(), playNormalised(values -> values[3] *= step[0]++ < 10 ? 1000 : 1));
  }

  @Test
  void namesAFactor() {
    assertOnly(
        playNormalised(values -> values[1] = Math.toDegrees(values[1])),
        1,
        UNLIKE_TRAINING,
        "observation[1]",
        "Degrees in place of radians",
        "57.3");
    assertOnly(
        playNormalised(values -> values[3] = Math.toRadians(values[3])),
        3,
        UNLIKE_TRAINING,
        "Radians in place of degrees");
    List<ObservationFinding> millimetres = playNormalised(values -> values[2] *= 1000);
    assertOnly(
        millimetres,
        2,
        UNLIKE_TRAINING,
        "training had mean 40 and deviation 5",
        "factor of about 100");
    assertFalse(millimetres.toString().contains("egrees"));
  }

  @Test
  void namesAnOffsetAndASign() {
    assertOnly(
        playNormalised(values -> values[2] += 273), 2, UNLIKE_TRAINING, "offset of about 273");
    assertOnly(playNormalised(values -> values[4] *= -1), 4, UNLIKE_TRAINING, "wrong sign");
  }

  @Test
  void namesBothEntriesOfASwap() {
    for (double width : new double[] {1, 0.5}) {
      List<ObservationFinding> findings =
          play(withTraining(unbounded()), width, values -> swap(values, 0, 1));
      assertEquals(List.of(0, 1), indices(findings).stream().sorted().toList());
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
    List<ObservationFinding> findings = play(withRecording(unbounded(), 1), 1, wildPlay);
    assertOnly(findings, 0, UNLIKE_TRAINING, "Other play can cause this too.");
    assertFalse(findings.toString().contains("looks"));
    assertOnly(
        play(withRecording(unbounded(), 1), 1, values -> values[0] *= 12),
        0,
        UNLIKE_TRAINING,
        "If this policy chose the actions, it looks scaled by a factor of about 11.7");
    Described narrow = withRecording(bounded("-6,-9,0,-99,-9", "6,9,99,99,9"), 1);
    assertOnly(play(narrow, 1, wildPlay), 0, OUT_OF_BOUNDS, ". It looks scaled by a factor");
  }

  @Test
  void aFlagThatIsSetLessOftenWasNotSwapped() {
    Described described =
        unbounded().table("training", new double[] {0, 0, 0.12}, new double[] {1, 0.2, 0.4});
    int[] step = {0};
    Consumer<double[]> wildPlay =
        values -> {
          values[0] *= 0.22;
          values[1] = step[0]++ % 70 == 0 ? 1 : 0;
        };
    assertEquals(List.of(), play(described, 1, wildPlay));
  }

  @Test
  void theStrongestFindingComesFirst() {
    Consumer<double[]> port =
        values -> {
          values[0] *= 10;
          values[3] *= 1000;
        };
    assertEquals(List.of(3, 0), indices(playNormalised(port)));
  }

  @Test
  void recordedRowsCatchWhatWideTrainingHides() {
    Consumer<double[]> port = values -> values[0] *= 10;
    assertEquals(List.of(), play(withTraining(unbounded()), 0.1, port));
    assertEquals(List.of(), play(withRecording(withTraining(unbounded()), 0.1), 0.1, right -> {}));
    assertOnly(
        play(withRecording(withTraining(unbounded()), 0.1), 0.1, port),
        0,
        UNLIKE_TRAINING,
        "the recorded observations");
    assertOnly(
        play(withRecording(unbounded(), 1), 1, values -> values[3] /= 30),
        3,
        UNLIKE_TRAINING,
        "factor of about 0.03");
  }

  @Test
  void boundsMayBeOversteppedALittle() {
    Described described = bounded("-4,-0.5236,30,-50,-4", "4,0.5236,50,50,-2");
    assertEquals(List.of(), play(described, 1, right -> {}));
    assertOnly(
        play(described, 0.3, values -> values[1] = Math.toDegrees(values[1])),
        1,
        OUT_OF_BOUNDS,
        "bounds, -0.524 to 0.524",
        "57.3");
  }

  @Test
  void boundsThatTrainingNeverKeptAreNoReference() {
    assertEquals(List.of(), play(withTraining(bounded("-1", "1")), 1, right -> {}));
    assertEquals(List.of(), play(withRecording(bounded("-1", "1"), 1), 1, right -> {}));
  }

  @Test
  void anEntryThatWasNeverSetIsFoundByEachReference() {
    for (Described described :
        List.of(unbounded(), withTraining(unbounded()), withRecording(unbounded(), 1))) {
      assertOnly(
          play(described, 1, values -> values[3] = 0), 3, NEVER_CHANGES, "it was 0 in all 600");
    }
  }

  @Test
  void entriesMayRestForAGoodReason() {
    assertEquals(List.of(), play(unbounded(), 1, sensorAtItsLimit -> sensorAtItsLimit[0] = 1));
    assertEquals(List.of(), playNormalised(goal -> Arrays.fill(goal, 0, 2, 0.2)));
    Described constantAndFlag =
        unbounded().table("training", new double[] {0, 0, 1e-4}, new double[] {1, 0.1, 0.3});
    assertEquals(List.of(), play(constantAndFlag, 1, values -> Arrays.fill(values, 0, 2, 0)));
  }

  @Test
  void invalidValuesAreNamedByTheirField() {
    ObservationCheck check =
        new Described()
            .field("gear", "discrete", "1", "0", "2")
            .field("arm.angles", "box", "2", "-1", "1")
            .newCheck();
    check.add(new float[] {3, 0, Float.NaN});
    List<ObservationFinding> findings = check.findings();
    assertEquals(List.of(0, 2), indices(findings));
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
    assertOnly(
        findingsOfImage("255", scaled), 0, UNLIKE_TRAINING, "the image camera", "divided by 255");
    assertOnly(findingsOfImage("1", pixels), 0, OUT_OF_BOUNDS, "observation[0 to 191]");
  }

  private static List<ObservationFinding> findingsOfImage(String high, double[] pixels) {
    ObservationCheck check = new Described().field("camera", "box", "3,8,8", "0", high).newCheck();
    check.add(pixels);
    return check.findings();
  }

  @Test
  void threadsMayShareACheck() {
    ObservationCheck check = unbounded().newCheck();
    IntStream.range(0, 100_000).parallel().forEach(i -> check.add(new float[] {i, i, i, i, 7}));
    assertOnly(check.findings(), 4, NEVER_CHANGES, "in all 100000 observations");
  }

  @Test
  void aDamagedTableIsRefused() {
    Described described = unbounded().table("training", new double[] {5, 0, 1});
    assertRefused(PolicyException.class, described::newCheck, "check.training", "indices below 5");
  }

  @Test
  void anExportFromBeforeTheCheckIsJudgedByItsBounds() {
    try (Policy policy = Policy.loadResource(getClass(), "/format-1/model.onnx")) {
      ObservationCheck check = policy.newObservationCheck();
      Random random = new Random(0);
      for (int step = 0; step < STEPS; step++) {
        double[] observation = random.doubles(6, -1e6, 1e6).toArray();
        observation[5] = 0;
        check.add(observation);
      }
      assertOnly(check.findings(), 5, NEVER_CHANGES, "--against");
    }
  }
}
