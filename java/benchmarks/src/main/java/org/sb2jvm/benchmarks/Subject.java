package org.sb2jvm.benchmarks;

import java.nio.file.Path;
import org.sb2jvm.Engine;
import org.sb2jvm.Policy;

/** One way to run a policy. A policy that takes a mask gets one that allows every choice. */
interface Subject extends AutoCloseable {
  /**
   * Loads a model's folder, for calls of so many rows.
   *
   * @param name {@code PEER} for ONNX Runtime Java called directly, {@code SAMPLING} for {@code
   *     sampleAction}, {@code CLASS} for the generated class, {@code DEFAULT} for the library's own
   *     choice of engine, or the name of an {@link Engine}
   */
  static Subject open(String name, Path folder, int rows) {
    switch (name) {
      case "PEER":
        return new Peer(folder.resolve("policy.onnx"), rows);
      case "SAMPLING":
        return new Library(folder.resolve("sampling.onnx"), Engine.JAVA, rows, true);
      case "CLASS":
        return new GeneratedClass(folder);
      case "DEFAULT":
        return new Library(Policy.load(folder.resolve("policy.onnx")), rows, false);
      case "JAVA":
        return new Library(folder.resolve("policy.onnx"), Engine.JAVA, rows, false);
      case "ONNX_RUNTIME":
        return new Library(folder.resolve("policy.onnx"), Engine.ONNX_RUNTIME, rows, false);
      case "TENSORFLOW":
        return new Library(folder.resolve("savedmodel"), Engine.TENSORFLOW, rows, false);
      default:
        throw new IllegalArgumentException("No subject is named " + name);
    }
  }

  int observationSize();

  /** Takes one step, and leaves the action in an array. */
  void act(float[] observation);

  /** Takes one step for each row. In a policy with state, each row is an agent. */
  void act(float[][] observations);

  @Override
  void close();
}
