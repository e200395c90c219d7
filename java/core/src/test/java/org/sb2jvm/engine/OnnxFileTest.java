package org.sb2jvm.engine;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

class OnnxFileTest {
  private final Graph graph = new Graph(3);

  private static void assertMalformed(String cause, byte[] bytes) {
    String message =
        assertThrows(MalformedModelException.class, () -> OnnxFile.parse(bytes)).getMessage();
    assertTrue(message.contains(cause), message);
  }

  @Test
  void readsTensorsAndMetadataBesideForeignOperators() {
    graph.input("a", 5);
    graph.proto.message(11, new Proto().text(1, "untyped"));
    graph.output(graph.node("Loop", Graph.X), 2);
    Proto entry = new Proto().text(1, "key").text(2, "café");

    OnnxFile file = OnnxFile.parse(graph.model().message(14, entry).toBytes());

    assertEquals(List.of("x", "a", "untyped"), List.copyOf(file.inputs().keySet()));
    assertEquals(Map.of("x", 3, "a", 5, "untyped", -1), file.inputs());
    assertEquals(Map.of("y", 2), file.outputs());
    assertEquals(Map.of("key", "café"), file.metadata());
  }

  @Test
  void refusesEveryTruncationOfTheGraph() {
    byte[] whole = new Proto().message(7, graph.output(Graph.X, 3).proto).toBytes();
    for (int length = 0; length < whole.length; length++) {
      assertMalformed("found", Arrays.copyOf(whole, length));
    }
  }

  @Test
  void refusesBytesThatAreNotProtobuf() {
    assertMalformed("field number", new byte[] {0, 0});
    assertMalformed("field type", new byte[] {0x0b});
    assertMalformed("wire type", new Proto().integer(7, 1).toBytes());
    assertMalformed("ten bytes", new byte[] {8, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, 1});
    assertMalformed("remain", new byte[] {0x3a, -1, -1, -1, -1, -1, -1, -1, -1, -1, 1});
  }

  @Test
  void refusesExternalDataWhereverItHides() {
    Proto tensor = new Proto().integer(14, 1);
    Proto constant = new Proto().message(5, new Proto().message(5, tensor));
    Proto initialized = new Proto().message(5, tensor);
    Proto function = new Proto().message(7, constant);
    assertMalformed("external data", new Proto().message(7, initialized).toBytes());
    assertMalformed("external data", new Proto().message(7, around(initialized)).toBytes());
    assertMalformed("external data", graph.model().message(25, function).toBytes());
  }

  @Test
  void boundsNestingAndTheCountOfFields() {
    Proto nested = new Proto();
    for (int i = 0; i < 1000; i++) {
      nested = around(nested);
    }
    assertMalformed("nested", new Proto().message(7, nested).toBytes());
    for (int i = 0; i < ProtoReader.MAX_FIELDS; i++) {
      graph.proto.text(1, "");
    }
    assertMalformed("limit", graph.model().toBytes());
  }

  /** Returns a graph whose one node holds the given graph, as If and Loop do. */
  private static Proto around(Proto inner) {
    return new Proto().message(1, new Proto().message(5, new Proto().message(6, inner)));
  }
}
