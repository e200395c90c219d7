package org.sb2jvm.benchmarks;

import ai.onnxruntime.NodeInfo;
import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import ai.onnxruntime.TensorInfo;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;

/**
 * Calls ONNX Runtime Java directly and at its best: one thread, reused direct buffers and pinned
 * outputs. It checks no input and no output.
 */
final class DirectOnnxRuntimeSubject implements Subject {
  private final OrtEnvironment environment = OrtEnvironment.getEnvironment();
  private final OrtSession.SessionOptions options = new OrtSession.SessionOptions();
  private final Map<String, OnnxTensor> inputs = new HashMap<>();
  private final Map<String, OnnxTensor> outputs = new HashMap<>();
  private final Map<String, FloatBuffer> buffers = new HashMap<>();
  private final OrtSession session;
  private final FloatBuffer observation;
  private final FloatBuffer action;
  private final FloatBuffer state;
  private final FloatBuffer nextState;
  private final float[][] actions;

  DirectOnnxRuntimeSubject(Path file, int rows) {
    try {
      options.setIntraOpNumThreads(1);
      options.setInterOpNumThreads(1);
      options.setOptimizationLevel(OrtSession.SessionOptions.OptLevel.ALL_OPT);
      session = environment.createSession(file.toString(), options);
      allocateTensors(session.getInputInfo(), rows, inputs);
      allocateTensors(session.getOutputInfo(), rows, outputs);
    } catch (OrtException e) {
      throw new IllegalStateException(e);
    }
    observation = buffers.get("obs");
    action = buffers.get("action");
    state = buffers.get("state");
    nextState = buffers.get("next_state");
    FloatBuffer mask = buffers.get("mask");
    while (mask != null && mask.hasRemaining()) {
      mask.put(1);
    }
    actions = new float[rows][action.capacity() / rows];
  }

  private void allocateTensors(
      Map<String, NodeInfo> declared, int rows, Map<String, OnnxTensor> tensors)
      throws OrtException {
    for (NodeInfo node : declared.values()) {
      long width = ((TensorInfo) node.getInfo()).getShape()[1];
      FloatBuffer buffer =
          ByteBuffer.allocateDirect((int) width * rows * Float.BYTES)
              .order(ByteOrder.nativeOrder())
              .asFloatBuffer();
      buffers.put(node.getName(), buffer);
      long[] shape = {rows, width};
      tensors.put(node.getName(), OnnxTensor.createTensor(environment, buffer, shape));
    }
  }

  @Override
  public int observationSize() {
    return observation.capacity() / actions.length;
  }

  @Override
  public void act(float[] values) {
    observation.clear().put(values);
    runSession();
  }

  @Override
  public void act(float[][] rows) {
    observation.clear();
    for (float[] row : rows) {
      observation.put(row);
    }
    runSession();
  }

  private void runSession() {
    try {
      session.run(inputs, outputs).close();
    } catch (OrtException e) {
      throw new IllegalStateException(e);
    }
    action.clear();
    for (float[] row : actions) {
      action.get(row);
    }
    if (state != null) {
      state.clear().put(nextState.clear());
    }
  }

  @Override
  public void close() {
    inputs.values().forEach(OnnxTensor::close);
    outputs.values().forEach(OnnxTensor::close);
    try {
      session.close();
    } catch (OrtException e) {
      throw new IllegalStateException(e);
    } finally {
      options.close();
    }
  }
}
