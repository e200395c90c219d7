package org.sb2jvm.engine;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.sb2jvm.engine.TestGraphBuilder.X;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.Function;
import org.junit.jupiter.api.Test;

/** Tests which graphs the planner refuses, and which nodes it leaves out. */
class ProgramTest {
  private static void assertRefused(String cause, Function<TestGraphBuilder, String> build) {
    TestGraphBuilder graph = new TestGraphBuilder(4);
    graph.setOutput(build.apply(graph), 4);
    String message =
        assertThrows(
                UnsupportedModelException.class,
                () -> graph.planProgram(KernelChoice.FASTEST_KERNELS))
            .getMessage();
    assertTrue(message.contains(cause), message);
  }

  @Test
  void refusesWhatItCannotRunExactly() {
    assertRefused("operator Tan:", g -> g.addNode("Tan", X));
    assertRefused("attribute beta", g -> g.addNode("Relu", Map.of("beta", 1f), X));
    assertRefused("attribute alpha", g -> g.addNode("Elu", Map.of("alpha", 1), X));
    assertRefused("attribute transB", g -> g.addNode("Gemm", Map.of("transB", 1), X, X));
    assertRefused("attribute to", g -> g.addNode("Cast", Map.of("to", 7), X));
    assertRefused("3 inputs", g -> g.addNode("Max", X, X, X));
    assertRefused("not constant", g -> g.addNode("Gemm", g.addReshape(X, 1), X));
    assertRefused("not an initializer", g -> g.addNode("Gather", X, g.addNode("ArgMax", X)));
    assertRefused(
        "booleans or indices", g -> g.addNode("Div", g.addReshape(g.addNode("ArgMax", X), 4), X));
    assertRefused(
        "step of 2",
        g ->
            g.addNode(
                "Slice",
                X,
                g.addIntConstant(0),
                g.addIntConstant(4),
                g.addIntConstant(1),
                g.addIntConstant(2)));
    assertRefused("ONNX type 11", g -> g.addNode("Add", X, g.addInitializer(11, new byte[8])));
    for (Map.Entry<String, ?> extra : Map.of("ceil_mode", 1, "auto_pad", "SAME_UPPER").entrySet()) {
      Map<String, Object> pool =
          Map.of("kernel_shape", List.of(1, 1), extra.getKey(), extra.getValue());
      assertRefused(extra.getKey(), g -> g.addNode("MaxPool", pool, g.addReshape(X, 1, 2, 2)));
    }
  }

  @Test
  void refusesInvalidGraphs() {
    assertRefused("named missing", g -> g.addNode("Relu", "missing"));
    assertRefused("do not fit", g -> g.addNode("Add", X, g.addFloatConstant(new float[3], 3)));
    assertRefused(
        "do not fit", g -> g.addNode("MatMul", X, g.addFloatConstant(new float[3], 3, 1)));
    assertRefused(
        "4 is not one of 4", g -> g.addNode("Gather", Map.of("axis", 1), X, g.addIntConstant(4)));
    assertRefused("axis 0 twice", g -> g.addNode("Transpose", Map.of("perm", List.of(0, 0)), X));
    assertRefused("must hold 1 to", g -> g.addNode("Reshape", X, g.addIntConstant(0, 4)));
    assertRefused(
        "bytes of raw_data", g -> g.addNode("Add", X, g.addFloatConstant(new float[3], 4)));
  }

  @Test
  void refusesAnotherOpset() {
    TestGraphBuilder graph = new TestGraphBuilder(1).setOutput(X, 1);
    OnnxFile file =
        OnnxFile.parse(
            graph.toModelProto().addMessage(8, new ProtoWriter().addInteger(2, 18)).toBytes());
    assertThrows(
        UnsupportedModelException.class, () -> Program.plan(file, List.of(X), List.of("y")));
  }

  @Test
  void refusesASmallFileThatAsksForMuchMemory() {
    assertRefused(
        "limit of", g -> g.addNode("Add", X, g.addFloatConstant(new float[1], 1 << 27, 1)));
    assertRefused("limit of", g -> doubleWidthRepeatedly(g, 40));
  }

  @Test
  void refusesASmallFileThatAsksForMuchWork() {
    assertRefused(
        "operations",
        g ->
            g.addNode(
                "MaxPool",
                Map.of("kernel_shape", List.of(512, 512)),
                g.addReshape(doubleWidthRepeatedly(g, 18), 1, 1024, 1024)));
  }

  @Test
  void countsTheNumbersThatEachOperatorReadsAndWrites() {
    // The test graph counts four numbers per input entry, plus two: Identity and Reshape each read
    // and write every entry, and Reshape also reads two dimensions.
    int length =
        new TestGraphBuilder(1 << 24).setOutput(X, 1 << 24).toModelProto().toBytes().length;
    int widest = (int) (Budget.MAX_NUMBERS + length - 2) / 4;
    new TestGraphBuilder(widest).setOutput(X, widest).planProgram(KernelChoice.FASTEST_KERNELS);
    TestGraphBuilder wider = new TestGraphBuilder(widest + 1).setOutput(X, widest + 1);
    assertThrows(
        UnsupportedModelException.class, () -> wider.planProgram(KernelChoice.FASTEST_KERNELS));
  }

  @Test
  void takesTenThousandFieldsOfOneObservation() {
    TestGraphBuilder graph = new TestGraphBuilder(10_000);
    String axis = graph.addIntConstant(1);
    String[] fields = new String[10_000];
    Arrays.setAll(
        fields,
        i -> graph.addNode("Slice", X, graph.addIntConstant(i), graph.addIntConstant(i + 1), axis));
    graph.setOutput(graph.addNode("Concat", Map.of("axis", 1), fields), 10_000);
    float[] x = TestGraphBuilder.randomNumbers(new Random(0), 10_000, 1);
    assertArrayEquals(x, graph.run(KernelChoice.FASTEST_KERNELS, x));
  }

  private static String doubleWidthRepeatedly(TestGraphBuilder graph, int times) {
    String value = X;
    for (int i = 0; i < times; i++) {
      value = graph.addNode("Concat", Map.of("axis", 1), value, value);
    }
    return value;
  }

  @Test
  void ignoresNodesThatNoOutputNeeds() {
    TestGraphBuilder graph = new TestGraphBuilder(1);
    graph.addNode("Tan", X);
    assertArrayEquals(
        new float[] {-2},
        graph.setOutput(graph.addNode("Neg", X), 1).run(KernelChoice.FASTEST_KERNELS, 2));
  }

  @Test
  void takesAnInputThatHasADefault() {
    TestGraphBuilder graph = new TestGraphBuilder(2);
    graph.addInitializer(graph.addInput("low", 2), 1, new byte[8], 1, 2);
    graph.setOutput(graph.addNode("Add", X, "low"), 2);
    OnnxFile file = OnnxFile.parse(graph.toModelProto().toBytes());
    float[][] y = new float[1][2];

    Workspace both = Program.plan(file, List.of(X, "low"), List.of("y")).newWorkspace();
    both.run(new float[][] {{1, 2}, {10, 20}}, y);

    assertArrayEquals(new float[] {11, 22}, y[0]);
    assertArrayEquals(new float[] {1, 2}, graph.run(KernelChoice.FASTEST_KERNELS, 1, 2));
  }

  @Test
  void runsABatchRowByRowWhereOnlyOneRowCanBePlanned() {
    TestGraphBuilder graph = new TestGraphBuilder(2);
    graph.setOutput(graph.addNode("Reshape", X, graph.addIntConstant(1, 2)), 2);
    float[][] rows = new float[200][];
    Arrays.setAll(rows, row -> new float[] {row, -row});
    assertArrayEquals(rows, graph.runBatch(KernelChoice.FASTEST_KERNELS, rows));
  }
}
