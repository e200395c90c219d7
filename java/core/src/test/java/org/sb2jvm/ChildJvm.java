package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.File;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Collectors;

/** Starts a fresh JVM, for tests of behaviour that shows only in a whole process. */
final class ChildJvm {
  private final List<String> command = new ArrayList<>();
  private String classPath = System.getProperty("java.class.path");

  ChildJvm(String... flags) {
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    command.add("-Dfixtures=" + System.getProperty("fixtures"));
    if (Runtime.version().feature() >= 24) {
      command.add("--enable-native-access=ALL-UNNAMED");
      command.add("--sun-misc-unsafe-memory-access=allow");
    }
    command.addAll(List.of(flags));
  }

  /**
   * Removes from the child JVM's class path the entries whose file names match the regular
   * expression.
   */
  ChildJvm withoutJarsMatching(String regex) {
    classPath =
        Arrays.stream(classPath.split(File.pathSeparator))
            .filter(entry -> !new File(entry).getName().matches(regex))
            .collect(Collectors.joining(File.pathSeparator));
    return this;
  }

  /**
   * Runs a main class in a fresh JVM, asserts that it exits with status 0, and returns all that it
   * printed.
   */
  String runMainClass(Class<?> main, Object... arguments) throws IOException, InterruptedException {
    command.addAll(List.of("-cp", classPath, main.getName()));
    Arrays.stream(arguments).map(Object::toString).forEach(command::add);
    return runProcess(new ProcessBuilder(command));
  }

  /** Runs any program, asserts that it exits with status 0, and returns all that it printed. */
  static String runProcess(ProcessBuilder program) throws IOException, InterruptedException {
    Process process = program.redirectErrorStream(true).start();
    try {
      String output = new String(process.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
      assertEquals(0, process.waitFor(), output);
      return output;
    } finally {
      process.destroyForcibly();
    }
  }
}
