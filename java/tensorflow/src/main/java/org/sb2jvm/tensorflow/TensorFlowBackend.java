package org.sb2jvm.tensorflow;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.sb2jvm.PolicyException;
import org.sb2jvm.spi.Backend;
import org.sb2jvm.spi.Evaluator;
import org.tensorflow.SavedModelBundle;
import org.tensorflow.Signature;
import org.tensorflow.exceptions.TensorFlowException;
import org.tensorflow.proto.ConfigProto;
import org.tensorflow.proto.DataType;
import org.tensorflow.proto.GraphOptions;
import org.tensorflow.proto.RewriterConfig;
import org.tensorflow.proto.SignatureDef;
import org.tensorflow.proto.TensorInfo;
import org.tensorflow.proto.TensorShapeProto;
import org.tensorflow.proto.ThreadPoolOptionProto;

/** Runs one TensorFlow SavedModel on the CPU. */
final class TensorFlowBackend implements Backend {
  /**
   * A SavedModel that takes the optional input {@code obs_low}, for the extra digits of doubles,
   * has a signature of this name beside {@code serving_default}.
   */
  private static final String DOUBLE_OBS_SIGNATURE_KEY = "wide";

  private static final ConfigProto SESSION_CONFIG =
      ConfigProto.newBuilder()
          // GPUs are disabled, because they would round matrix products to TensorFloat-32 and
          // change the actions.
          .putDeviceCount("GPU", 0)
          // Operator fusion is off, because on processors where TensorFlow uses oneDNN, a fused
          // activation turns NaN into a number, which hides an overflow.
          .setGraphOptions(
              GraphOptions.newBuilder()
                  .setRewriteOptions(
                      RewriterConfig.newBuilder().setRemapping(RewriterConfig.Toggle.OFF)))
          // The session gets its own thread pool, which stays idle since calls run on the caller's
          // thread. Setting TensorFlow's plain thread counts instead would resize the pools that
          // the application's own sessions share.
          .addSessionInterOpThreadPool(
              ThreadPoolOptionProto.newBuilder().setNumThreads(1).setGlobalName("sb2jvm"))
          .build();

  private final SavedModelBundle bundle;
  private final SignatureDef signature;

  TensorFlowBackend(byte[] model) {
    try {
      bundle = loadFromTemporaryFolder(model);
    } catch (IOException e) {
      throw new PolicyException("TensorFlow needs a temporary folder to load from: " + e, e);
    } catch (TensorFlowException | IllegalArgumentException e) {
      throw toPolicyException(e);
    }
    Map<String, SignatureDef> signatures = bundle.metaGraphDef().getSignatureDefMap();
    String key =
        signatures.containsKey(DOUBLE_OBS_SIGNATURE_KEY)
            ? DOUBLE_OBS_SIGNATURE_KEY
            : Signature.DEFAULT_KEY;
    signature = signatures.getOrDefault(key, SignatureDef.getDefaultInstance());
  }

  /**
   * Loads a SavedModel from a temporary copy, since TensorFlow loads only from a folder. The copy
   * holds exactly the bytes that passed the checksum, whether they came from a file, a jar or
   * another JVM.
   */
  private static SavedModelBundle loadFromTemporaryFolder(byte[] model) throws IOException {
    Path folder = Files.createTempDirectory("sb2jvm");
    Path file = folder.resolve("saved_model.pb");
    try {
      Files.write(file, model);
      return SavedModelBundle.loader(folder.toString()).withConfigProto(SESSION_CONFIG).load();
    } finally {
      Files.deleteIfExists(file);
      Files.delete(folder);
    }
  }

  static PolicyException toPolicyException(RuntimeException cause) {
    return new PolicyException("TensorFlow failed: " + cause.getMessage(), cause);
  }

  static int rowWidth(TensorInfo tensor) {
    TensorShapeProto shape = tensor.getTensorShape();
    boolean isRows = tensor.getDtype() == DataType.DT_FLOAT && shape.getDimCount() == 2;
    return isRows ? (int) Math.min(shape.getDim(1).getSize(), Integer.MAX_VALUE) : -1;
  }

  private static Map<String, Integer> rowWidths(Map<String, TensorInfo> tensors) {
    Map<String, Integer> widths = new LinkedHashMap<>();
    tensors.forEach((name, tensor) -> widths.put(name, rowWidth(tensor)));
    return widths;
  }

  @Override
  public Map<String, Integer> inputs() {
    return rowWidths(signature.getInputsMap());
  }

  @Override
  public Map<String, Integer> outputs() {
    return rowWidths(signature.getOutputsMap());
  }

  @Override
  public Evaluator newEvaluator(List<String> inputs, List<String> outputs) {
    return new TensorFlowEvaluator(bundle, signature, inputs, outputs);
  }

  @Override
  public void close() {
    bundle.close();
  }
}
