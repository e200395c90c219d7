package org.sb2jvm.tensorflow;

import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import org.sb2jvm.spi.Evaluator;
import org.tensorflow.Output;
import org.tensorflow.Result;
import org.tensorflow.SavedModelBundle;
import org.tensorflow.Session;
import org.tensorflow.Tensor;
import org.tensorflow.exceptions.TensorFlowException;
import org.tensorflow.ndarray.Shape;
import org.tensorflow.ndarray.buffer.DataBuffers;
import org.tensorflow.ndarray.buffer.FloatDataBuffer;
import org.tensorflow.proto.RunOptions;
import org.tensorflow.proto.SignatureDef;
import org.tensorflow.proto.TensorInfo;
import org.tensorflow.types.TFloat32;

/**
 * Runs a TensorFlow session directly, since {@code SavedModelBundle.call} would compute every
 * output. It holds no tensor between calls.
 */
final class TensorFlowEvaluator implements Evaluator {
  private static final RunOptions CALLING_THREAD_RUN_OPTIONS =
      RunOptions.newBuilder().setInterOpThreadPool(-1).build();

  private final Session session;
  private final List<Output<?>> feeds = new ArrayList<>();
  private final List<Integer> feedWidths = new ArrayList<>();
  private final List<Output<?>> fetches = new ArrayList<>();

  TensorFlowEvaluator(
      SavedModelBundle bundle, SignatureDef signature, List<String> inputs, List<String> outputs) {
    session = bundle.session();
    // The graph inputs that the caller does not supply come last, and are fed zeros.
    Set<String> fed = new LinkedHashSet<>(inputs);
    fed.addAll(signature.getInputsMap().keySet());
    for (String name : fed) {
      TensorInfo input = signature.getInputsOrThrow(name);
      feeds.add(bundle.graph().outputOrThrow(input.getName()));
      feedWidths.add(TensorFlowBackend.rowWidth(input));
    }
    for (String name : outputs) {
      fetches.add(bundle.graph().outputOrThrow(signature.getOutputsOrThrow(name).getName()));
    }
  }

  @Override
  public void run(float[][] inputs, float[][] outputs) {
    runBatch(asBatchOfOne(inputs), asBatchOfOne(outputs), 1);
  }

  private static float[][][] asBatchOfOne(float[][] tensors) {
    float[][][] batch = new float[tensors.length][][];
    for (int i = 0; i < tensors.length; i++) {
      batch[i] = new float[][] {tensors[i]};
    }
    return batch;
  }

  @Override
  public void runBatch(float[][][] inputs, float[][][] outputs, int rows) {
    List<Tensor> tensors = new ArrayList<>();
    try {
      Session.Runner runner = session.runner().setOptions(CALLING_THREAD_RUN_OPTIONS);
      for (int i = 0; i < feeds.size(); i++) {
        tensors.add(toTensor(i < inputs.length ? inputs[i] : null, rows, feedWidths.get(i)));
        runner.feed(feeds.get(i), tensors.get(i));
      }
      fetches.forEach(runner::fetch);
      try (Result result = runner.run()) {
        for (int i = 0; i < outputs.length; i++) {
          copyTensorToRows(result.get(i), outputs[i], rows);
        }
      }
    } catch (TensorFlowException e) {
      throw TensorFlowBackend.toPolicyException(e);
    } finally {
      tensors.forEach(Tensor::close);
    }
  }

  /** Returns a tensor of the table's first rows, or of zeros if the table is null. */
  private static Tensor toTensor(float[][] table, int rows, int width) {
    float[] flat = new float[rows * width];
    for (int row = 0; table != null && row < rows; row++) {
      System.arraycopy(table[row], 0, flat, row * width, width);
    }
    return TFloat32.tensorOf(Shape.of(rows, width), DataBuffers.of(flat, true, false));
  }

  private static void copyTensorToRows(Tensor tensor, float[][] table, int rows) {
    FloatDataBuffer values = tensor.asRawTensor().data().asFloats();
    for (int row = 0; row < rows; row++) {
      values.offset((long) row * table[row].length).read(table[row]);
    }
  }
}
