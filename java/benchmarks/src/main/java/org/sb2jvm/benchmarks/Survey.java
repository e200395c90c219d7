package org.sb2jvm.benchmarks;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import org.sb2jvm.Engine;

/**
 * Times many models in one JVM, printing a folder and its microseconds on each line. Takes a
 * subject, or {@code SAMPLING} for {@code sampleAction} on the Java engine, and then the folders.
 */
public final class Survey {
  private static final long NANOS_EACH = 100_000_000;

  private Survey() {}

  public static void main(String[] args) throws IOException {
    // The first pass is the warm-up.
    for (int pass = 0; pass < 2; pass++) {
      for (String name : Arrays.copyOfRange(args, 1, args.length)) {
        Path folder = Path.of(name);
        double time = args[0].equals("SAMPLING") ? sample(folder) : act(args[0], folder);
        if (pass > 0 && !Double.isNaN(time)) {
          System.out.println(name + " " + time);
        }
      }
    }
  }

  private static double act(String name, Path folder) throws IOException {
    try (Subject subject = Subject.open(name, folder, 1)) {
      Observations observations = new Observations(folder, subject.observationSize());
      return Stopwatch.fastest(NANOS_EACH, () -> subject.act(observations.next()));
    }
  }

  private static double sample(Path folder) throws IOException {
    Path file = folder.resolve("sampling.onnx");
    if (!Files.exists(file)) {
      return Double.NaN;
    }
    try (Library library = new Library(file, Engine.JAVA)) {
      Observations observations = new Observations(folder, library.observationSize());
      return Stopwatch.fastest(NANOS_EACH, () -> library.sample(observations.next()));
    }
  }
}
