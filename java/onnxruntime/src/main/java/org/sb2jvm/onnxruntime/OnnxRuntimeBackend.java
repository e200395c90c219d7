package org.sb2jvm.onnxruntime;

import ai.onnxruntime.NodeInfo;
import ai.onnxruntime.OnnxJavaType;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtLoggingLevel;
import ai.onnxruntime.OrtSession;
import ai.onnxruntime.TensorInfo;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.sb2jvm.PolicyException;
import org.sb2jvm.spi.Backend;
import org.sb2jvm.spi.Evaluator;

/**
 * Wraps one ONNX Runtime session, which computes on the calling thread and starts no threads of its
 * own.
 */
final class OnnxRuntimeBackend implements Backend {
  // OrtEnvironment.getEnvironment is called without arguments, because its other overloads log a
  // warning if the application made the environment first.
  private final OrtEnvironment environment = OrtEnvironment.getEnvironment();

  // The options stay open as long as the ONNX Runtime session, which may use them until it is
  // closed.
  private final OrtSession.SessionOptions options = new OrtSession.SessionOptions();
  private OrtSession session;
  private final Map<String, Integer> inputs;
  private final Map<String, Integer> outputs;

  OnnxRuntimeBackend(byte[] model) {
    try {
      environment.setTelemetry(false);
      options.setIntraOpNumThreads(1);
      options.setInterOpNumThreads(1);
      options.addConfigEntry("session.intra_op.allow_spinning", "0");
      options.setSessionLogLevel(OrtLoggingLevel.ORT_LOGGING_LEVEL_FATAL);
      session = environment.createSession(InputDefaults.removeInputDefaults(model), options);
      inputs = rowWidths(session.getInputInfo());
      outputs = rowWidths(session.getOutputInfo());
    } catch (OrtException e) {
      close();
      throw toPolicyException(e);
    }
  }

  private static Map<String, Integer> rowWidths(Map<String, NodeInfo> nodes) {
    Map<String, Integer> widths = new LinkedHashMap<>();
    nodes.forEach((name, node) -> widths.put(name, rowWidth(node)));
    return widths;
  }

  private static int rowWidth(NodeInfo node) {
    if (!(node.getInfo() instanceof TensorInfo)) {
      return -1;
    }
    TensorInfo tensor = (TensorInfo) node.getInfo();
    long[] shape = tensor.getShape();
    boolean isRows = tensor.type == OnnxJavaType.FLOAT && shape.length == 2;
    return isRows ? (int) Math.min(shape[1], Integer.MAX_VALUE) : -1;
  }

  static PolicyException toPolicyException(OrtException cause) {
    return new PolicyException("ONNX Runtime failed: " + cause.getMessage(), cause);
  }

  @Override
  public Map<String, Integer> inputs() {
    return inputs;
  }

  @Override
  public Map<String, Integer> outputs() {
    return outputs;
  }

  @Override
  public Evaluator newEvaluator(List<String> given, List<String> wanted) {
    // The graph inputs that the caller does not supply come last, and stay zeros.
    Map<String, Integer> fed = widthsOfNamedTensors(inputs, given);
    fed.putAll(inputs);
    return new OnnxRuntimeEvaluator(
        session,
        new ReusableTensors(environment, fed),
        new ReusableTensors(environment, widthsOfNamedTensors(outputs, wanted)));
  }

  private static Map<String, Integer> widthsOfNamedTensors(
      Map<String, Integer> widths, List<String> names) {
    Map<String, Integer> selected = new LinkedHashMap<>();
    names.forEach(name -> selected.put(name, widths.get(name)));
    return selected;
  }

  @Override
  public void close() {
    try {
      if (session != null) {
        session.close();
      }
    } catch (OrtException e) {
      throw toPolicyException(e);
    } finally {
      options.close();
    }
  }
}
