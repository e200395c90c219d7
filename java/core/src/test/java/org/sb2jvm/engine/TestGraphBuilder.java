package org.sb2jvm.engine;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.IntStream;

/** Builds a small ONNX model from the input {@code x} to the output {@code y}, and runs it. */
final class TestGraphBuilder {
  static final String X = "x";

  final ProtoWriter proto = new ProtoWriter();
  private int names;
  private int outputWidth;

  TestGraphBuilder(int inputWidth) {
    addInput(X, inputWidth);
  }

  static List<Kernels> allKernelImplementations() {
    return List.of(new Kernels(), new FmaKernels(), new WarmUpKernels(), new VectorKernels());
  }

  String addInput(String name, int width) {
    proto.addMessage(11, valueInfoProto(name, width));
    return name;
  }

  String addFloatConstant(float[] values, int... shape) {
    ByteBuffer raw = ByteBuffer.allocate(4 * values.length).order(ByteOrder.LITTLE_ENDIAN);
    raw.asFloatBuffer().put(values);
    return addInitializer(1, raw.array(), shape);
  }

  String addScalar(float value) {
    return addFloatConstant(new float[] {value});
  }

  String addIntConstant(long... values) {
    ByteBuffer raw = ByteBuffer.allocate(8 * values.length).order(ByteOrder.LITTLE_ENDIAN);
    raw.asLongBuffer().put(values);
    return addInitializer(7, raw.array(), values.length);
  }

  String addInitializer(int type, byte[] raw, int... shape) {
    return addInitializer("c" + names++, type, raw, shape);
  }

  String addInitializer(String name, int type, byte[] raw, int... shape) {
    ProtoWriter tensor = new ProtoWriter().addInteger(2, type).addString(8, name).addBytes(9, raw);
    Arrays.stream(shape).forEach(dimension -> tensor.addInteger(1, dimension));
    proto.addMessage(5, tensor);
    return name;
  }

  /** Adds a dense layer with random weights. */
  String addDenseLayer(Random random, String x, int depth, int width) {
    String weights = addFloatConstant(randomNumbers(random, depth * width, depth), depth, width);
    return addNode(
        "Gemm", x, weights, addFloatConstant(randomNumbers(random, width, depth), width));
  }

  /** Adds a convolution with random weights and a square window. */
  String addConvolution(
      Random random, String x, int channels, int filters, int size, int stride, int pad) {
    int depth = channels * size * size;
    String weights =
        addFloatConstant(
            randomNumbers(random, depth * filters, depth), filters, channels, size, size);
    Map<String, Object> window =
        Map.of("strides", List.of(stride, stride), "pads", List.of(pad, pad, pad, pad));
    return addNode(
        "Conv",
        window,
        x,
        weights,
        addFloatConstant(randomNumbers(random, filters, depth), filters));
  }

  /**
   * Returns {@code count} Gaussian random numbers, scaled so that a sum of {@code terms} of them
   * has a magnitude of about 1.
   */
  static float[] randomNumbers(Random random, int count, int terms) {
    float[] values = new float[count];
    for (int i = 0; i < count; i++) {
      values[i] = (float) (random.nextGaussian() / Math.sqrt(terms));
    }
    return values;
  }

  /** Adds a Reshape node that gives each batch row of the named tensor the given shape. */
  String addReshape(String value, int... shape) {
    long[] batched =
        IntStream.concat(IntStream.of(-1), Arrays.stream(shape)).asLongStream().toArray();
    return addNode("Reshape", value, addIntConstant(batched));
  }

  String addNode(String operator, String... inputs) {
    return addNode(operator, Map.of(), inputs);
  }

  String addNode(String operator, Map<String, Object> attributes, String... inputs) {
    return addNamedNode("t" + names++, operator, attributes, inputs);
  }

  private String addNamedNode(
      String name, String operator, Map<String, Object> attributes, String... inputs) {
    ProtoWriter node = new ProtoWriter().addString(2, name).addString(4, operator);
    Arrays.stream(inputs).forEach(input -> node.addString(1, input));
    attributes.forEach((key, value) -> node.addMessage(5, attributeProto(key, value)));
    proto.addMessage(1, node);
    return name;
  }

  /** Makes the named tensor the graph's output, flattened to rows of the given width. */
  TestGraphBuilder setOutput(String value, int width) {
    outputWidth = width;
    proto.addMessage(
        12,
        valueInfoProto(addNamedNode("y", "Identity", Map.of(), addReshape(value, width)), width));
    return this;
  }

  ProtoWriter toModelProto() {
    return new ProtoWriter()
        .addMessage(7, proto)
        .addMessage(8, new ProtoWriter().addInteger(2, 16));
  }

  Program planProgram(Kernels kernels) {
    return new Program(OnnxFile.parse(toModelProto().toBytes()), kernels, List.of(X), List.of("y"));
  }

  float[] run(Kernels kernels, float... x) {
    return run(planProgram(kernels).newWorkspace(), x);
  }

  float[] run(Workspace workspace, float... x) {
    float[][] y = new float[1][outputWidth];
    workspace.run(new float[][] {x}, y);
    return y[0];
  }

  float[][] runBatch(Kernels kernels, float[][] rows) {
    float[][][] y = new float[1][rows.length][outputWidth];
    planProgram(kernels).newWorkspace().runBatch(new float[][][] {rows}, y, rows.length);
    return y[0];
  }

  private static ProtoWriter attributeProto(String name, Object value) {
    ProtoWriter attribute = new ProtoWriter().addString(1, name);
    if (value instanceof Float) {
      return attribute.addFloat(2, (Float) value).addInteger(20, 1);
    }
    if (value instanceof Integer) {
      return attribute.addInteger(3, (Integer) value).addInteger(20, 2);
    }
    if (value instanceof String) {
      return attribute.addString(4, (String) value).addInteger(20, 3);
    }
    ((List<?>) value).forEach(each -> attribute.addInteger(8, (Integer) each));
    return attribute.addInteger(20, 7);
  }

  private static ProtoWriter valueInfoProto(String name, int width) {
    ProtoWriter batch = new ProtoWriter().addString(2, "batch");
    ProtoWriter shape =
        new ProtoWriter()
            .addMessage(1, batch)
            .addMessage(1, new ProtoWriter().addInteger(1, width));
    ProtoWriter tensor = new ProtoWriter().addInteger(1, 1).addMessage(2, shape);
    return new ProtoWriter()
        .addString(1, name)
        .addMessage(2, new ProtoWriter().addMessage(1, tensor));
  }
}
