package org.sb2jvm.engine;

/** Finds tensors that name another file, which a native engine would go on to open. */
final class ExternalData {
  private static final int MAX_DEPTH = 100;

  private static final int NONE = -1;
  private static final int MODEL = 0;
  private static final int GRAPH = 1;
  private static final int NODE = 2;
  private static final int ATTRIBUTE = 3;
  private static final int SPARSE_TENSOR = 4;
  private static final int FUNCTION = 5;
  private static final int TRAINING_INFO = 6;
  private static final int TENSOR = 7;

  private static final int TENSOR_EXTERNAL_DATA = 13;
  private static final int TENSOR_DATA_LOCATION = 14;

  /**
   * These are all the ways from a model to a tensor in onnx.proto. Each row has a message, one of
   * its fields, and the message in that field.
   */
  private static final int[][] PATHS = {
    {MODEL, 7, GRAPH},
    {MODEL, 20, TRAINING_INFO},
    {MODEL, 25, FUNCTION},
    {GRAPH, 1, NODE},
    {GRAPH, 5, TENSOR},
    {GRAPH, 15, SPARSE_TENSOR},
    {NODE, 5, ATTRIBUTE},
    {ATTRIBUTE, 5, TENSOR},
    {ATTRIBUTE, 6, GRAPH},
    {ATTRIBUTE, 10, TENSOR},
    {ATTRIBUTE, 11, GRAPH},
    {ATTRIBUTE, 22, SPARSE_TENSOR},
    {ATTRIBUTE, 23, SPARSE_TENSOR},
    {SPARSE_TENSOR, 1, TENSOR},
    {SPARSE_TENSOR, 2, TENSOR},
    {FUNCTION, 7, NODE},
    {FUNCTION, 11, ATTRIBUTE},
    {TRAINING_INFO, 1, GRAPH},
    {TRAINING_INFO, 2, GRAPH}
  };

  private ExternalData() {}

  static void refuseIn(byte[] model) {
    search(new ProtoReader(model), MODEL, 0);
  }

  private static void search(ProtoReader message, int type, int depth) {
    if (depth > MAX_DEPTH) {
      throw new MalformedModelException("found messages nested more than " + MAX_DEPTH + " deep");
    }
    while (message.next()) {
      if (type == TENSOR && isExternal(message)) {
        throw new MalformedModelException("found external data, expected all weights in the file");
      }
      int inner = typeOf(type, message.field());
      if (inner != NONE) {
        search(message.message(), inner, depth + 1);
      }
    }
  }

  private static boolean isExternal(ProtoReader tensor) {
    return tensor.field() == TENSOR_EXTERNAL_DATA
        || tensor.field() == TENSOR_DATA_LOCATION && tensor.integer() != 0;
  }

  private static int typeOf(int type, int field) {
    for (int[] path : PATHS) {
      if (path[0] == type && path[1] == field) {
        return path[2];
      }
    }
    return NONE;
  }
}
