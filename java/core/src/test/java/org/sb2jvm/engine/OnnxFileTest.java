package org.sb2jvm.engine;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

class OnnxFileTest {
  private final TestGraphBuilder graph = new TestGraphBuilder(3);

  private static void assertMalformed(String cause, byte[] bytes) {
    String message =
        assertThrows(MalformedModelException.class, () -> OnnxFile.parse(bytes)).getMessage();
    assertTrue(message.contains(cause), message);
  }

  @Test
  void readsTensorsAndMetadataDespiteUnsupportedOperators() {
    graph.addInput("a", 5);
    graph.proto.addMessage(11, new ProtoWriter().addString(1, "untyped"));
    graph.setOutput(graph.addNode("Loop", TestGraphBuilder.X), 2);
    ProtoWriter entry = new ProtoWriter().addString(1, "key").addString(2, "café");

    OnnxFile file = OnnxFile.parse(graph.toModelProto().addMessage(14, entry).toBytes());

    assertEquals(List.of("x", "a", "untyped"), List.copyOf(file.inputWidths().keySet()));
    assertEquals(Map.of("x", 3, "a", 5, "untyped", -1), file.inputWidths());
    assertEquals(Map.of("y", 2), file.outputWidths());
    assertEquals(Map.of("key", "café"), file.metadata());
  }

  @Test
  void refusesEveryTruncationOfTheGraph() {
    byte[] whole =
        new ProtoWriter().addMessage(7, graph.setOutput(TestGraphBuilder.X, 3).proto).toBytes();
    for (int length = 0; length < whole.length; length++) {
      assertMalformed("found", Arrays.copyOf(whole, length));
    }
  }

  @Test
  void refusesBytesThatAreNotProtobuf() {
    assertMalformed("field number", new byte[] {0, 0});
    assertMalformed("field type", new byte[] {0x0b});
    assertMalformed("wire type", new ProtoWriter().addInteger(7, 1).toBytes());
    assertMalformed("ten bytes", new byte[] {8, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, 1});
    assertMalformed("remain", new byte[] {0x3a, -1, -1, -1, -1, -1, -1, -1, -1, -1, 1});
  }

  @Test
  void refusesExternalDataWhereverItHides() {
    ProtoWriter tensor = new ProtoWriter().addInteger(14, 1);
    ProtoWriter constant = new ProtoWriter().addMessage(5, new ProtoWriter().addMessage(5, tensor));
    ProtoWriter initialized = new ProtoWriter().addMessage(5, tensor);
    ProtoWriter function = new ProtoWriter().addMessage(7, constant);
    assertMalformed("external data", new ProtoWriter().addMessage(7, initialized).toBytes());
    assertMalformed(
        "external data", new ProtoWriter().addMessage(7, graphContaining(initialized)).toBytes());
    assertMalformed("external data", graph.toModelProto().addMessage(25, function).toBytes());
  }

  @Test
  void limitsNestingAndTheCountOfFields() {
    ProtoWriter nested = new ProtoWriter();
    for (int i = 0; i < 1000; i++) {
      nested = graphContaining(nested);
    }
    assertMalformed("nested", new ProtoWriter().addMessage(7, nested).toBytes());
    for (int i = 0; i < ProtoReader.MAX_FIELDS; i++) {
      graph.proto.addString(1, "");
    }
    assertMalformed("limit", graph.toModelProto().toBytes());
  }

  /** Returns a graph whose one node holds the given graph, as If and Loop do. */
  private static ProtoWriter graphContaining(ProtoWriter inner) {
    return new ProtoWriter()
        .addMessage(1, new ProtoWriter().addMessage(5, new ProtoWriter().addMessage(6, inner)));
  }
}
