package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;

import java.io.IOException;
import java.io.InputStream;
import java.io.ObjectInputStream;
import java.util.List;
import org.junit.jupiter.api.Test;

/**
 * What earlier releases wrote still opens. The files in the resources' format folders are never
 * written again: they stand for those that users have deployed. {@link WideObservationTest} runs
 * the exports of format 2.
 */
class ReleasedFilesTest {
  private static final Fixture RECURRENT = Fixture.RECURRENT;

  static Policy load(String folder, Engine engine) {
    String name = engine == Engine.TENSORFLOW ? "/savedmodel" : "/model.onnx";
    return Policy.loadResource(ReleasedFilesTest.class, folder + name, engine);
  }

  @EachEngine
  void exportsOfFormatOneAct(Engine engine) {
    try (Policy policy = load("/format-1", engine)) {
      RECURRENT.replay(policy.newRunner());
    }
  }

  @Test
  void aSnapshotOfFormatOneGoesOn() throws IOException {
    try (Policy policy = load("/format-1", Engine.JAVA);
        InputStream snapshot = getClass().getResourceAsStream("/format-1/snapshot.bin")) {
      PolicyRunner runner = policy.newRunner();
      runner.restoreState(snapshot.readAllBytes());
      assertGoesOn(runner);
    }
  }

  @Test
  void aSerializedRunnerOfFormatOneGoesOn() throws Exception {
    try (ObjectInputStream stream =
        new ObjectInputStream(getClass().getResourceAsStream("/format-1/runner.ser"))) {
      assertGoesOn((PolicyRunner) stream.readObject());
    }
  }

  /** The saved runner had the seed 7 and had drawn one sample. It went on to draw these. */
  @Test
  void aSnapshotAndASerializedRunnerOfFormatTwoGoOn() throws Exception {
    float[] samples = {1.0f, 0.560802f, 0.10512054f, 1.0f, 1.0f, 0.8899368f};
    double[] observation = Csv.resource("/format-2/obs.csv")[0];
    try (Policy policy = load("/format-2", Engine.JAVA);
        InputStream snapshot = getClass().getResourceAsStream("/format-2/snapshot.bin");
        ObjectInputStream stream =
            new ObjectInputStream(getClass().getResourceAsStream("/format-2/runner.ser"))) {
      PolicyRunner restored = policy.newRunner();
      restored.restoreState(snapshot.readAllBytes());
      for (PolicyRunner runner : List.of(restored, (PolicyRunner) stream.readObject())) {
        for (float sample : samples) {
          assertArrayEquals(new float[] {sample}, runner.sampleAction(observation), 1e-5f);
        }
      }
    }
  }

  /**
   * The saved runner had the seed 7 and had taken three steps. It went on to draw these samples.
   */
  private static void assertGoesOn(PolicyRunner runner) {
    byte[] saved = runner.saveState();
    float[] first = runner.sampleAction(RECURRENT.observation(3));
    float[] second = runner.sampleAction(RECURRENT.observation(4));
    assertArrayEquals(new float[] {-0.5f, 0.31092513f}, first, 1e-5f);
    assertArrayEquals(new float[] {-0.07055786f, 1}, second, 1e-5f);
    runner.restoreState(saved);
    RECURRENT.replay(runner, 3, RECURRENT.rows());
  }
}
