package org.sb2jvm.benchmarks;

import java.nio.file.Path;
import org.sb2jvm.Engine;

/** One way to run a policy. */
interface Subject extends AutoCloseable {
  /** The name of ONNX Runtime Java called directly; the other names are those of {@link Engine}. */
  String PEER = "PEER";

  /** Loads a folder that the driver wrote, for calls of so many rows. */
  static Subject open(String name, Path folder, int rows) {
    Path file = folder.resolve(name.equals("TENSORFLOW") ? "savedmodel" : "policy.onnx");
    if (name.equals(PEER)) {
      return new Peer(file, rows);
    }
    // Not Engine.valueOf, whose reflection a cold start would count.
    for (Engine engine : Engine.values()) {
      if (engine.name().equals(name)) {
        return new Library(file, engine);
      }
    }
    throw new IllegalArgumentException("No subject is named " + name);
  }

  int observationSize();

  /** Returns the action, in an array that the next call may reuse. */
  float[] act(float[] observation);

  /** Returns the actions, in arrays that the next call may reuse. */
  float[][] act(float[][] observations);

  @Override
  void close();
}
