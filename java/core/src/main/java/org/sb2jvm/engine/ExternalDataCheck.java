package org.sb2jvm.engine;

/**
 * Refuses an ONNX model whose tensors keep their data in another file, which a native engine would
 * go on to open.
 */
final class ExternalDataCheck {
  private static final int MAX_MESSAGE_NESTING_DEPTH = 100;

  private static final int NO_MESSAGE_TYPE = -1;
  private static final int MODEL_MESSAGE = 0;
  private static final int GRAPH_MESSAGE = 1;
  private static final int NODE_MESSAGE = 2;
  private static final int ATTRIBUTE_MESSAGE = 3;
  private static final int SPARSE_TENSOR_MESSAGE = 4;
  private static final int FUNCTION_MESSAGE = 5;
  private static final int TRAINING_INFO_MESSAGE = 6;
  private static final int TENSOR_MESSAGE = 7;

  private static final int TENSOR_EXTERNAL_DATA_FIELD = 13;
  private static final int TENSOR_DATA_LOCATION_FIELD = 14;

  /**
   * This table lists every protobuf field in onnx.proto through which a model can contain a tensor.
   * Each row has a message type, one of its field numbers, and the message type in that field.
   */
  private static final int[][] FIELDS_LEADING_TO_TENSORS = {
    {MODEL_MESSAGE, 7, GRAPH_MESSAGE},
    {MODEL_MESSAGE, 20, TRAINING_INFO_MESSAGE},
    {MODEL_MESSAGE, 25, FUNCTION_MESSAGE},
    {GRAPH_MESSAGE, 1, NODE_MESSAGE},
    {GRAPH_MESSAGE, 5, TENSOR_MESSAGE},
    {GRAPH_MESSAGE, 15, SPARSE_TENSOR_MESSAGE},
    {NODE_MESSAGE, 5, ATTRIBUTE_MESSAGE},
    {ATTRIBUTE_MESSAGE, 5, TENSOR_MESSAGE},
    {ATTRIBUTE_MESSAGE, 6, GRAPH_MESSAGE},
    {ATTRIBUTE_MESSAGE, 10, TENSOR_MESSAGE},
    {ATTRIBUTE_MESSAGE, 11, GRAPH_MESSAGE},
    {ATTRIBUTE_MESSAGE, 22, SPARSE_TENSOR_MESSAGE},
    {ATTRIBUTE_MESSAGE, 23, SPARSE_TENSOR_MESSAGE},
    {SPARSE_TENSOR_MESSAGE, 1, TENSOR_MESSAGE},
    {SPARSE_TENSOR_MESSAGE, 2, TENSOR_MESSAGE},
    {FUNCTION_MESSAGE, 7, NODE_MESSAGE},
    {FUNCTION_MESSAGE, 11, ATTRIBUTE_MESSAGE},
    {TRAINING_INFO_MESSAGE, 1, GRAPH_MESSAGE},
    {TRAINING_INFO_MESSAGE, 2, GRAPH_MESSAGE}
  };

  private ExternalDataCheck() {}

  static void requireNoExternalData(byte[] model) {
    refuseExternalDataInMessage(new ProtoReader(model), MODEL_MESSAGE, 0);
  }

  private static void refuseExternalDataInMessage(ProtoReader message, int type, int depth) {
    if (depth > MAX_MESSAGE_NESTING_DEPTH) {
      throw new MalformedModelException(
          "found messages nested more than " + MAX_MESSAGE_NESTING_DEPTH + " deep");
    }
    while (message.nextField()) {
      if (type == TENSOR_MESSAGE && marksExternalData(message)) {
        throw new MalformedModelException("found external data, expected all weights in the file");
      }
      int inner = messageTypeOfField(type, message.fieldNumber());
      if (inner != NO_MESSAGE_TYPE) {
        refuseExternalDataInMessage(message.nestedMessage(), inner, depth + 1);
      }
    }
  }

  private static boolean marksExternalData(ProtoReader tensor) {
    return tensor.fieldNumber() == TENSOR_EXTERNAL_DATA_FIELD
        || tensor.fieldNumber() == TENSOR_DATA_LOCATION_FIELD && tensor.integerValue() != 0;
  }

  private static int messageTypeOfField(int type, int field) {
    for (int[] path : FIELDS_LEADING_TO_TENSORS) {
      if (path[0] == type && path[1] == field) {
        return path[2];
      }
    }
    return NO_MESSAGE_TYPE;
  }
}
