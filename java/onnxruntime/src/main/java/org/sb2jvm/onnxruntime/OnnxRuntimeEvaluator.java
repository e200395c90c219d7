package org.sb2jvm.onnxruntime;

import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import java.nio.FloatBuffer;
import org.sb2jvm.spi.Evaluator;

/**
 * Runs an ONNX Runtime session on tensors that it reuses. The outputs are pinned, so the session
 * writes into existing buffers.
 */
final class OnnxRuntimeEvaluator implements Evaluator {
  private final OrtSession session;
  private final ReusableTensors inputs;
  private final ReusableTensors outputs;

  OnnxRuntimeEvaluator(OrtSession session, ReusableTensors inputs, ReusableTensors outputs) {
    this.session = session;
    this.inputs = inputs;
    this.outputs = outputs;
  }

  @Override
  public void run(float[][] given, float[][] results) {
    resizeTensors(1);
    for (int i = 0; i < given.length; i++) {
      inputs.rewoundBuffer(i).put(given[i]);
    }
    runSession();
    for (int i = 0; i < results.length; i++) {
      outputs.rewoundBuffer(i).get(results[i]);
    }
  }

  @Override
  public void runBatch(float[][][] given, float[][][] results, int rows) {
    resizeTensors(rows);
    for (int i = 0; i < given.length; i++) {
      FloatBuffer buffer = inputs.rewoundBuffer(i);
      for (int row = 0; row < rows; row++) {
        buffer.put(given[i][row]);
      }
    }
    runSession();
    for (int i = 0; i < results.length; i++) {
      FloatBuffer buffer = outputs.rewoundBuffer(i);
      for (int row = 0; row < rows; row++) {
        buffer.get(results[i][row]);
      }
    }
  }

  private void resizeTensors(int rows) {
    inputs.resizeToRows(rows);
    outputs.resizeToRows(rows);
  }

  private void runSession() {
    try {
      // Closing ONNX Runtime's result object leaves the reused output tensors open.
      session.run(inputs.tensorsByName(), outputs.tensorsByName()).close();
    } catch (OrtException e) {
      throw OnnxRuntimeBackend.toPolicyException(e);
    }
  }

  @Override
  public void close() {
    inputs.close();
    outputs.close();
  }
}
