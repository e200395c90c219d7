package org.sb2jvm.benchmarks;

import java.nio.file.Path;

/** Prints the milliseconds from load to first action. Takes a subject and a model's folder. */
public final class ColdStart {
  private ColdStart() {}

  public static void main(String[] args) {
    long start = System.nanoTime();
    try (Subject subject = Subject.open(args[0], Path.of(args[1]), 1)) {
      subject.act(new float[subject.observationSize()]);
      System.out.println((System.nanoTime() - start) / 1e6);
    }
  }
}
