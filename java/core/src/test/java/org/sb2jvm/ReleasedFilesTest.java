package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;

import java.io.IOException;
import java.io.InputStream;
import java.io.ObjectInputStream;
import java.util.List;
import org.junit.jupiter.api.Test;

/**
 * Tests that the files which earlier releases wrote still open. The files in the resources' format
 * folders are never written again: they stand for those that users have deployed. {@link
 * DoubleObservationTest} runs the exports of format 2.
 */
class ReleasedFilesTest {
  private static final Fixture RECURRENT = Fixture.RECURRENT;

  static Policy loadReleasedExport(String folder, Engine engine) {
    String name = engine == Engine.TENSORFLOW ? "/savedmodel" : "/model.onnx";
    return Policy.loadResource(ReleasedFilesTest.class, folder + name, engine);
  }

  @EachEngine
  void exportsOfFormatOneStillGiveTheirActions(Engine engine) {
    try (Policy policy = loadReleasedExport("/format-1", engine)) {
      RECURRENT.replayAndAssertActions(policy.newRunner());
    }
  }

  @Test
  void aSnapshotOfFormatOneResumes() throws IOException {
    try (Policy policy = loadReleasedExport("/format-1", Engine.JAVA);
        InputStream snapshot = getClass().getResourceAsStream("/format-1/snapshot.bin")) {
      PolicyRunner runner = policy.newRunner();
      runner.restoreState(snapshot.readAllBytes());
      assertResumesSavedEpisode(runner);
    }
  }

  @Test
  void aSerializedRunnerOfFormatOneResumes() throws Exception {
    try (ObjectInputStream stream =
        new ObjectInputStream(getClass().getResourceAsStream("/format-1/runner.ser"))) {
      assertResumesSavedEpisode((PolicyRunner) stream.readObject());
    }
  }

  /**
   * Tests that a runner saved in format 2 resumes its random stream. It had the seed 7 and had
   * drawn one sample, and the test lists the samples that it drew next.
   */
  @Test
  void aSnapshotAndASerializedRunnerOfFormatTwoResume() throws Exception {
    float[] samples = {1.0f, 0.560802f, 0.10512054f, 1.0f, 1.0f, 0.8899368f};
    double[] observation = Csv.readResource("/format-2/obs.csv")[0];
    try (Policy policy = loadReleasedExport("/format-2", Engine.JAVA);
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
   * Asserts that a runner restored from format 1 samples the same actions as the original did next.
   * The original had the seed 7 and had taken three steps.
   */
  private static void assertResumesSavedEpisode(PolicyRunner runner) {
    byte[] saved = runner.saveState();
    float[] first = runner.sampleAction(RECURRENT.observation(3));
    float[] second = runner.sampleAction(RECURRENT.observation(4));
    assertArrayEquals(new float[] {-0.5f, 0.31092513f}, first, 1e-5f);
    assertArrayEquals(new float[] {-0.07055786f, 1}, second, 1e-5f);
    runner.restoreState(saved);
    RECURRENT.replayAndAssertActions(runner, 3, RECURRENT.rowCount());
  }
}
