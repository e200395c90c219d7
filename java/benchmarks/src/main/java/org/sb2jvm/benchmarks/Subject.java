package org.sb2jvm.benchmarks;

import java.nio.file.Path;
import org.sb2jvm.Engine;
import org.sb2jvm.Policy;

/**
 * This is one way to run a policy that a benchmark times. A policy that takes a mask gets one that
 * allows every choice.
 */
interface Subject extends AutoCloseable {
  /**
   * Loads the policy in a model's folder, to be timed on batches of {@code rows} rows.
   *
   * @param name {@code PEER} for ONNX Runtime Java called directly, {@code SAMPLING} for {@code
   *     sampleAction}, {@code CLASS} for the generated class, {@code DEFAULT} for the library's own
   *     choice of engine, or the name of an {@link Engine}
   */
  static Subject open(String name, Path folder, int rows) {
    switch (name) {
      case "PEER":
        return new DirectOnnxRuntimeSubject(folder.resolve("policy.onnx"), rows);
      case "SAMPLING":
        return new LibrarySubject(folder.resolve("sampling.onnx"), Engine.JAVA, rows, true);
      case "CLASS":
        return new GeneratedClassSubject(folder);
      case "DEFAULT":
        return new LibrarySubject(Policy.load(folder.resolve("policy.onnx")), rows, false);
      case "JAVA":
        return new LibrarySubject(folder.resolve("policy.onnx"), Engine.JAVA, rows, false);
      case "ONNX_RUNTIME":
        return new LibrarySubject(folder.resolve("policy.onnx"), Engine.ONNX_RUNTIME, rows, false);
      case "TENSORFLOW":
        return new LibrarySubject(folder.resolve("savedmodel"), Engine.TENSORFLOW, rows, false);
      default:
        throw new IllegalArgumentException("No subject is named " + name);
    }
  }

  int observationSize();

  /** Computes the action for one observation, and stores it in an internal array. */
  void act(float[] observation);

  /**
   * Computes the actions for a batch of observations. In a policy with state, each row belongs to
   * its own agent.
   */
  void act(float[][] observations);

  @Override
  void close();
}
