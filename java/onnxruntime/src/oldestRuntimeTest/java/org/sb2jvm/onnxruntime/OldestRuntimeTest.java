package org.sb2jvm.onnxruntime;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;

import ai.onnxruntime.NodeInfo;
import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OnnxValue;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtSession;
import ai.onnxruntime.TensorInfo;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.util.HashMap;
import java.util.Map;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * Tests that exports run on ONNX Runtime 1.11 without any sb2jvm code, as they must in another
 * product that embeds that version.
 */
class OldestRuntimeTest {
  static File[] fixtures() {
    return new File(System.getProperty("fixtures")).listFiles();
  }

  @ParameterizedTest
  @MethodSource("fixtures")
  void theFirstActionMatchesTheTrainer(File fixture) throws Exception {
    OrtEnvironment environment = OrtEnvironment.getEnvironment();
    environment.setTelemetry(false);
    Map<String, OnnxTensor> inputs = new HashMap<>();
    try (OrtSession session =
        environment.createSession(new File(fixture, "model.onnx").getPath())) {
      for (NodeInfo input : session.getInputInfo().values()) {
        int width = (int) ((TensorInfo) input.getInfo()).getShape()[1];
        float[][] row = {firstRecordedRow(fixture, input.getName(), width)};
        inputs.put(input.getName(), OnnxTensor.createTensor(environment, row));
      }
      try (OrtSession.Result result = session.run(inputs)) {
        float[] action = ((float[][]) result.get("action").orElseThrow().getValue())[0];
        assertArrayEquals(firstRecordedRow(fixture, "action", action.length), action, 1e-5f);
      }
    } finally {
      OnnxValue.close(inputs);
    }
  }

  /**
   * Returns a tensor's recorded values at the first step, or zeros for the tensors that were not
   * recorded: the state and the noise.
   */
  private static float[] firstRecordedRow(File fixture, String name, int width) throws IOException {
    File file = new File(fixture, name + ".csv");
    float[] row = new float[width];
    if (file.exists()) {
      String[] cells = Files.readAllLines(file.toPath()).get(0).split(",");
      for (int i = 0; i < width; i++) {
        row[i] = Float.parseFloat(cells[i]);
      }
    }
    return row;
  }
}
