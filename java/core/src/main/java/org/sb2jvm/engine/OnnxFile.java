package org.sb2jvm.engine;

import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * Holds a parsed ONNX model, which threads may share. It refers to the file's bytes, and does not
 * copy them.
 */
public final class OnnxFile {
  private static final int MODEL_GRAPH_FIELD = 7;
  private static final int MODEL_OPSET_FIELD = 8;
  private static final int MODEL_METADATA_FIELD = 14;
  private static final int GRAPH_NODE_FIELD = 1;
  private static final int GRAPH_INITIALIZER_FIELD = 5;
  private static final int GRAPH_INPUT_FIELD = 11;
  private static final int GRAPH_OUTPUT_FIELD = 12;

  private final Map<String, String> metadata = new LinkedHashMap<>();
  private final Map<String, Integer> inputs = new LinkedHashMap<>();
  private final Map<String, Integer> outputs = new LinkedHashMap<>();
  private final Map<String, Initializer> initializers = new HashMap<>();
  private final List<OnnxNode> nodes = new ArrayList<>();
  private final SharedWeights weights = new SharedWeights();
  private final int length;
  private long opset;

  private OnnxFile(byte[] bytes) {
    length = bytes.length;
    ProtoReader model = new ProtoReader(bytes);
    int graphs = 0;
    while (model.nextField()) {
      if (model.fieldNumber() == MODEL_GRAPH_FIELD) {
        readGraph(model.nestedMessage());
        graphs++;
      } else if (model.fieldNumber() == MODEL_OPSET_FIELD) {
        readOpset(model.nestedMessage());
      } else if (model.fieldNumber() == MODEL_METADATA_FIELD) {
        readMetadata(model.nestedMessage());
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
    ExternalDataCheck.requireNoExternalData(bytes);
    return new OnnxFile(bytes);
  }

  /** Returns the model's metadata, in file order. */
  public Map<String, String> metadata() {
    return Collections.unmodifiableMap(metadata);
  }

  /**
   * Returns each graph input's row width, in file order. The width is -1 unless the input is
   * float32 with the shape {@code [batch, width]}.
   */
  public Map<String, Integer> inputWidths() {
    return Collections.unmodifiableMap(inputs);
  }

  /** Returns each graph output's row width, as {@link #inputWidths} does for the inputs. */
  public Map<String, Integer> outputWidths() {
    return Collections.unmodifiableMap(outputs);
  }

  /** Frees the weights that planning has decoded. A later plan would decode them again. */
  public void dropDecodedWeights() {
    weights.clear();
  }

  List<OnnxNode> nodes() {
    return nodes;
  }

  /** Returns the graph's constant tensor with the given name, or null if there is none. */
  Initializer initializer(String name) {
    return initializers.get(name);
  }

  SharedWeights weights() {
    return weights;
  }

  int lengthInBytes() {
    return length;
  }

  long opset() {
    return opset;
  }

  private void readGraph(ProtoReader graph) {
    while (graph.nextField()) {
      if (graph.fieldNumber() == GRAPH_NODE_FIELD) {
        nodes.add(new OnnxNode(graph.nestedMessage()));
      } else if (graph.fieldNumber() == GRAPH_INITIALIZER_FIELD) {
        Initializer initializer = new Initializer(graph.nestedMessage());
        initializers.put(initializer.name, initializer);
      } else if (graph.fieldNumber() == GRAPH_INPUT_FIELD) {
        readValueInfo(graph.nestedMessage(), inputs);
      } else if (graph.fieldNumber() == GRAPH_OUTPUT_FIELD) {
        readValueInfo(graph.nestedMessage(), outputs);
      }
    }
  }

  private void readOpset(ProtoReader entry) {
    String domain = "";
    long version = 0;
    while (entry.nextField()) {
      if (entry.fieldNumber() == 1) {
        domain = entry.stringValue();
      } else if (entry.fieldNumber() == 2) {
        version = entry.integerValue();
      }
    }
    if (OnnxNode.isStandardDomain(domain)) {
      opset = version;
    }
  }

  private void readMetadata(ProtoReader entry) {
    String key = "";
    String value = "";
    while (entry.nextField()) {
      if (entry.fieldNumber() == 1) {
        key = entry.stringValue();
      } else if (entry.fieldNumber() == 2) {
        value = entry.stringValue();
      }
    }
    metadata.put(key, value);
  }

  private static void readValueInfo(ProtoReader info, Map<String, Integer> widths) {
    String name = "";
    int width = -1;
    while (info.nextField()) {
      if (info.fieldNumber() == 1) {
        name = info.stringValue();
      } else if (info.fieldNumber() == 2) {
        ProtoReader type = info.nestedMessage();
        width = skipToField(type, 1) ? readRowWidth(type.nestedMessage()) : -1;
      }
    }
    widths.put(name, width);
  }

  /**
   * Reads a {@code TypeProto.Tensor}, and returns the width of a float32 {@code [batch, width]}
   * tensor, or else -1. Protobuf field 1 is the element type and field 2 the shape.
   */
  private static int readRowWidth(ProtoReader tensor) {
    boolean isFloat = false;
    int rank = 0;
    int last = -1;
    while (tensor.nextField()) {
      if (tensor.fieldNumber() == 1) {
        isFloat = tensor.integerValue() == Initializer.TYPE_FLOAT;
      } else if (tensor.fieldNumber() == 2) {
        for (ProtoReader shape = tensor.nestedMessage(); skipToField(shape, 1); rank++) {
          ProtoReader dimension = shape.nestedMessage();
          last = skipToField(dimension, 1) ? Shapes.clampToInt(dimension.integerValue()) : -1;
        }
      }
    }
    return isFloat && rank == 2 && last >= 0 ? last : -1;
  }

  private static boolean skipToField(ProtoReader message, int field) {
    while (message.nextField()) {
      if (message.fieldNumber() == field) {
        return true;
      }
    }
    return false;
  }
}
