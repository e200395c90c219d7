package org.sb2jvm;

import static org.sb2jvm.Checks.assertMentions;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

/** The example applications, built outside the checkout from the published artifacts alone. */
@Tag("published")
class PublishedTest {
  private static final Fixture FIXTURE = Fixture.CATEGORICAL;
  private static final boolean WINDOWS = OS.WINDOWS.isCurrentOs();

  @TempDir Path folder;

  @Test
  void aGradleApplication() throws Exception {
    Path gradle =
        Path.of(System.getProperty("gradleHome"), "bin", WINDOWS ? "gradle.bat" : "gradle");
    String output =
        build("gradle-app", gradle.toString(), "--no-daemon", "run", "--args=" + arguments());
    assertMentions(output, "on JAVA", expectedAction());
  }

  @Test
  void aMavenApplication() throws Exception {
    String maven = WINDOWS ? "mvn.cmd" : "mvn";
    String output =
        build("maven-app", maven, "-q", "compile", "exec:java", "-Dexec.args=" + arguments());
    assertMentions(output, "on ONNX_RUNTIME", expectedAction());
  }

  private static String arguments() throws IOException {
    return "model.onnx " + Files.readAllLines(FIXTURE.file("obs.csv")).get(0);
  }

  private static String expectedAction() {
    return "action: " + Arrays.toString(FIXTURE.column("action")[0]);
  }

  private String build(String example, String... command) throws Exception {
    Path source = Path.of(System.getProperty("checkout"), "examples", example);
    Path copy = folder.resolve(example);
    try (Stream<Path> files = Files.walk(source)) {
      for (Path file : (Iterable<Path>) files::iterator) {
        Files.copy(file, copy.resolve(source.relativize(file)));
      }
    }
    Files.copy(FIXTURE.export(Engine.JAVA), copy.resolve("model.onnx"));
    return Host.execute(new ProcessBuilder(command).directory(copy.toFile()));
  }
}
