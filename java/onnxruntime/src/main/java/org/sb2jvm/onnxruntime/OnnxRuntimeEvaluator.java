package org.sb2jvm.onnxruntime;

import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import java.nio.FloatBuffer;
import org.sb2jvm.spi.Evaluator;

/** Runs a session on tensors that it reuses, with the outputs pinned. */
final class OnnxRuntimeEvaluator implements Evaluator {
  private final OrtSession session;
  private final Tensors inputs;
  private final Tensors outputs;

  OnnxRuntimeEvaluator(OrtSession session, Tensors inputs, Tensors outputs) {
    this.session = session;
    this.inputs = inputs;
    this.outputs = outputs;
  }

  @Override
  public void run(float[][] given, float[][] results) {
    resize(1);
    for (int i = 0; i < given.length; i++) {
      inputs.buffer(i).put(given[i]);
    }
    runSession();
    for (int i = 0; i < results.length; i++) {
      outputs.buffer(i).get(results[i]);
    }
  }

  @Override
  public void runBatch(float[][][] given, float[][][] results, int rows) {
    resize(rows);
    for (int i = 0; i < given.length; i++) {
      FloatBuffer buffer = inputs.buffer(i);
      for (int row = 0; row < rows; row++) {
        buffer.put(given[i][row]);
      }
    }
    runSession();
    for (int i = 0; i < results.length; i++) {
      FloatBuffer buffer = outputs.buffer(i);
      for (int row = 0; row < rows; row++) {
        buffer.get(results[i][row]);
      }
    }
  }

  private void resize(int rows) {
    inputs.resize(rows);
    outputs.resize(rows);
  }

  private void runSession() {
    try {
      // Closing the result leaves pinned outputs open.
      session.run(inputs.byName(), outputs.byName()).close();
    } catch (OrtException e) {
      throw OnnxRuntimeBackend.failure(e);
    }
  }

  @Override
  public void close() {
    inputs.close();
    outputs.close();
  }
}
