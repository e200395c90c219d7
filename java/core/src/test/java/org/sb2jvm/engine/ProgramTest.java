package org.sb2jvm.engine;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.sb2jvm.engine.Graph.X;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.Function;
import org.junit.jupiter.api.Test;

/** What planning refuses, and what it leaves out. */
class ProgramTest {
  private static void assertRefused(String cause, Function<Graph, String> build) {
    Graph graph = new Graph(4);
    graph.output(build.apply(graph), 4);
    String message =
        assertThrows(UnsupportedModelException.class, () -> graph.plan(KernelChoice.BEST))
            .getMessage();
    assertTrue(message.contains(cause), message);
  }

  @Test
  void refusesWhatItCannotRunExactly() {
    assertRefused("operator Tan:", g -> g.node("Tan", X));
    assertRefused("attribute beta", g -> g.node("Relu", Map.of("beta", 1f), X));
    assertRefused("attribute alpha", g -> g.node("Elu", Map.of("alpha", 1), X));
    assertRefused("attribute transB", g -> g.node("Gemm", Map.of("transB", 1), X, X));
    assertRefused("attribute to", g -> g.node("Cast", Map.of("to", 7), X));
    assertRefused("3 inputs", g -> g.node("Max", X, X, X));
    assertRefused("not constant", g -> g.node("Gemm", g.shaped(X, 1), X));
    assertRefused("not an initializer", g -> g.node("Gather", X, g.node("ArgMax", X)));
    assertRefused("booleans or indices", g -> g.node("Div", g.shaped(g.node("ArgMax", X), 4), X));
    assertRefused("step of 2", g -> g.node("Slice", X, g.ints(0), g.ints(4), g.ints(1), g.ints(2)));
    assertRefused("ONNX type 11", g -> g.node("Add", X, g.initializer(11, new byte[8])));
    for (Map.Entry<String, ?> extra : Map.of("ceil_mode", 1, "auto_pad", "SAME_UPPER").entrySet()) {
      Map<String, Object> pool =
          Map.of("kernel_shape", List.of(1, 1), extra.getKey(), extra.getValue());
      assertRefused(extra.getKey(), g -> g.node("MaxPool", pool, g.shaped(X, 1, 2, 2)));
    }
  }

  @Test
  void refusesGraphsThatMakeNoSense() {
    assertRefused("named missing", g -> g.node("Relu", "missing"));
    assertRefused("do not fit", g -> g.node("Add", X, g.floats(new float[3], 3)));
    assertRefused("do not fit", g -> g.node("MatMul", X, g.floats(new float[3], 3, 1)));
    assertRefused("4 is not one of 4", g -> g.node("Gather", Map.of("axis", 1), X, g.ints(4)));
    assertRefused("axis 0 twice", g -> g.node("Transpose", Map.of("perm", List.of(0, 0)), X));
    assertRefused("must hold 1 to", g -> g.node("Reshape", X, g.ints(0, 4)));
    assertRefused("bytes of raw_data", g -> g.node("Add", X, g.floats(new float[3], 4)));
  }

  @Test
  void refusesAnotherOpset() {
    Graph graph = new Graph(1).output(X, 1);
    OnnxFile file = OnnxFile.parse(graph.model().message(8, new Proto().integer(2, 18)).toBytes());
    assertThrows(
        UnsupportedModelException.class, () -> Program.plan(file, List.of(X), List.of("y")));
  }

  @Test
  void refusesASmallFileThatAsksForMuchMemory() {
    assertRefused("limit of", g -> g.node("Add", X, g.floats(new float[1], 1 << 27, 1)));
    assertRefused("limit of", g -> doubled(g, 40));
  }

  @Test
  void refusesASmallFileThatAsksForMuchWork() {
    assertRefused(
        "operations",
        g ->
            g.node(
                "MaxPool",
                Map.of("kernel_shape", List.of(512, 512)),
                g.shaped(doubled(g, 18), 1, 1024, 1024)));
  }

  @Test
  void countsTheNumbersThatEachOperatorReadsAndWrites() {
    // Identity reads and writes the width, and so does Reshape, which also reads two dimensions.
    int length = new Graph(1 << 24).output(X, 1 << 24).model().toBytes().length;
    int widest = (int) (Budget.MAX_NUMBERS + length - 2) / 4;
    new Graph(widest).output(X, widest).plan(KernelChoice.BEST);
    Graph wider = new Graph(widest + 1).output(X, widest + 1);
    assertThrows(UnsupportedModelException.class, () -> wider.plan(KernelChoice.BEST));
  }

  @Test
  void takesTenThousandFieldsOfOneObservation() {
    Graph graph = new Graph(10_000);
    String axis = graph.ints(1);
    String[] fields = new String[10_000];
    Arrays.setAll(fields, i -> graph.node("Slice", X, graph.ints(i), graph.ints(i + 1), axis));
    graph.output(graph.node("Concat", Map.of("axis", 1), fields), 10_000);
    float[] x = Graph.numbers(new Random(0), 10_000, 1);
    assertArrayEquals(x, graph.run(KernelChoice.BEST, x));
  }

  private static String doubled(Graph graph, int times) {
    String value = X;
    for (int i = 0; i < times; i++) {
      value = graph.node("Concat", Map.of("axis", 1), value, value);
    }
    return value;
  }

  @Test
  void ignoresNodesThatNoOutputNeeds() {
    Graph graph = new Graph(1);
    graph.node("Tan", X);
    assertArrayEquals(
        new float[] {-2}, graph.output(graph.node("Neg", X), 1).run(KernelChoice.BEST, 2));
  }

  @Test
  void takesAnInputThatHasADefault() {
    Graph graph = new Graph(2);
    graph.initializer(graph.input("low", 2), 1, new byte[8], 1, 2);
    graph.output(graph.node("Add", X, "low"), 2);
    OnnxFile file = OnnxFile.parse(graph.model().toBytes());
    float[][] y = new float[1][2];

    Workspace both = Program.plan(file, List.of(X, "low"), List.of("y")).newWorkspace();
    both.run(new float[][] {{1, 2}, {10, 20}}, y);

    assertArrayEquals(new float[] {11, 22}, y[0]);
    assertArrayEquals(new float[] {1, 2}, graph.run(KernelChoice.BEST, 1, 2));
  }

  @Test
  void runsABatchRowByRowWhereOnlyOneRowCanBePlanned() {
    Graph graph = new Graph(2);
    graph.output(graph.node("Reshape", X, graph.ints(1, 2)), 2);
    float[][] rows = new float[200][];
    Arrays.setAll(rows, row -> new float[] {row, -row});
    assertArrayEquals(rows, graph.runBatch(KernelChoice.BEST, rows));
  }
}
