package org.sb2jvm.engine;

import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** A parsed ONNX model, which threads may share. It refers to the bytes that it read. */
public final class OnnxFile {
  private static final int MODEL_GRAPH = 7;
  private static final int MODEL_OPSET = 8;
  private static final int MODEL_METADATA = 14;
  private static final int GRAPH_NODE = 1;
  private static final int GRAPH_INITIALIZER = 5;
  private static final int GRAPH_INPUT = 11;
  private static final int GRAPH_OUTPUT = 12;

  private final Map<String, String> metadata = new LinkedHashMap<>();
  private final Map<String, Integer> inputs = new LinkedHashMap<>();
  private final Map<String, Integer> outputs = new LinkedHashMap<>();
  private final Map<String, Initializer> initializers = new HashMap<>();
  private final List<Node> nodes = new ArrayList<>();
  private final Weights weights = new Weights();
  private final int length;
  private long opset;

  private OnnxFile(byte[] bytes) {
    length = bytes.length;
    ProtoReader model = new ProtoReader(bytes);
    int graphs = 0;
    while (model.next()) {
      if (model.field() == MODEL_GRAPH) {
        readGraph(model.message());
        graphs++;
      } else if (model.field() == MODEL_OPSET) {
        readOpset(model.message());
      } else if (model.field() == MODEL_METADATA) {
        readMetadata(model.message());
      }
    }
    if (graphs != 1) {
      throw new MalformedModelException("found " + graphs + " graphs, expected one");
    }
  }

  /**
   * Reads any ONNX model, whatever its operators and types.
   *
   * @param bytes the whole file, which must not change while the result is in use
   * @return the model
   * @throws MalformedModelException if the bytes are truncated, corrupt or not ONNX, or if any
   *     tensor lies in another file
   */
  public static OnnxFile parse(byte[] bytes) {
    ExternalData.refuseIn(bytes);
    return new OnnxFile(bytes);
  }

  /** Returns the model's metadata, in file order. */
  public Map<String, String> metadata() {
    return Collections.unmodifiableMap(metadata);
  }

  /**
   * Returns each input's row width, in file order: -1 unless it is float32 {@code [batch, width]}.
   */
  public Map<String, Integer> inputs() {
    return Collections.unmodifiableMap(inputs);
  }

  /** Returns each output's row width, as {@link #inputs} does. */
  public Map<String, Integer> outputs() {
    return Collections.unmodifiableMap(outputs);
  }

  /** Frees the weights that planning has decoded. A later plan would decode them again. */
  public void dropDecodedWeights() {
    weights.clear();
  }

  List<Node> nodes() {
    return nodes;
  }

  /** Returns the constant of that name, or null. */
  Initializer initializer(String name) {
    return initializers.get(name);
  }

  Weights weights() {
    return weights;
  }

  /** Returns the file's length in bytes. */
  int length() {
    return length;
  }

  long opset() {
    return opset;
  }

  private void readGraph(ProtoReader graph) {
    while (graph.next()) {
      if (graph.field() == GRAPH_NODE) {
        nodes.add(new Node(graph.message()));
      } else if (graph.field() == GRAPH_INITIALIZER) {
        Initializer initializer = new Initializer(graph.message());
        initializers.put(initializer.name, initializer);
      } else if (graph.field() == GRAPH_INPUT) {
        readValueInfo(graph.message(), inputs);
      } else if (graph.field() == GRAPH_OUTPUT) {
        readValueInfo(graph.message(), outputs);
      }
    }
  }

  private void readOpset(ProtoReader entry) {
    String domain = "";
    long version = 0;
    while (entry.next()) {
      if (entry.field() == 1) {
        domain = entry.text();
      } else if (entry.field() == 2) {
        version = entry.integer();
      }
    }
    if (Node.isStandard(domain)) {
      opset = version;
    }
  }

  private void readMetadata(ProtoReader entry) {
    String key = "";
    String value = "";
    while (entry.next()) {
      if (entry.field() == 1) {
        key = entry.text();
      } else if (entry.field() == 2) {
        value = entry.text();
      }
    }
    metadata.put(key, value);
  }

  private static void readValueInfo(ProtoReader info, Map<String, Integer> widths) {
    String name = "";
    int width = -1;
    while (info.next()) {
      if (info.field() == 1) {
        name = info.text();
      } else if (info.field() == 2) {
        ProtoReader type = info.message();
        width = seek(type, 1) ? rowWidth(type.message()) : -1;
      }
    }
    widths.put(name, width);
  }

  /** Reads a {@code TypeProto.Tensor}: field 1 is the element type and field 2 the shape. */
  private static int rowWidth(ProtoReader tensor) {
    boolean isFloat = false;
    int rank = 0;
    int last = -1;
    while (tensor.next()) {
      if (tensor.field() == 1) {
        isFloat = tensor.integer() == Initializer.FLOAT;
      } else if (tensor.field() == 2) {
        for (ProtoReader shape = tensor.message(); seek(shape, 1); rank++) {
          ProtoReader dimension = shape.message();
          last = seek(dimension, 1) ? Shapes.saturate(dimension.integer()) : -1;
        }
      }
    }
    return isFloat && rank == 2 && last >= 0 ? last : -1;
  }

  private static boolean seek(ProtoReader message, int field) {
    while (message.next()) {
      if (message.field() == field) {
        return true;
      }
    }
    return false;
  }
}
