package org.sb2jvm.engine;

/**
 * Refuses an ONNX model whose tensors keep their data in another file, which a native engine would
 * go on to open.
 */
final class ExternalDataCheck {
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
   * This table lists every protobuf field in onnx.proto through which a model can contain a tensor.
   * Each row has a message type, one of its field numbers, and the message type in that field.
   */
  private static final int[][] PATHS_TO_TENSORS = {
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

  private ExternalDataCheck() {}

  static void requireNoExternalData(byte[] model) {
    searchForExternalData(new ProtoReader(model), MODEL, 0);
  }

  private static void searchForExternalData(ProtoReader message, int type, int depth) {
    if (depth > MAX_DEPTH) {
      throw new MalformedModelException("found messages nested more than " + MAX_DEPTH + " deep");
    }
    while (message.nextField()) {
      if (type == TENSOR && marksExternalData(message)) {
        throw new MalformedModelException("found external data, expected all weights in the file");
      }
      int inner = messageTypeOfField(type, message.fieldNumber());
      if (inner != NONE) {
        searchForExternalData(message.nestedMessage(), inner, depth + 1);
      }
    }
  }

  private static boolean marksExternalData(ProtoReader tensor) {
    return tensor.fieldNumber() == TENSOR_EXTERNAL_DATA
        || tensor.fieldNumber() == TENSOR_DATA_LOCATION && tensor.integerValue() != 0;
  }

  private static int messageTypeOfField(int type, int field) {
    for (int[] path : PATHS_TO_TENSORS) {
      if (path[0] == type && path[1] == field) {
        return path[2];
      }
    }
    return NONE;
  }
}
