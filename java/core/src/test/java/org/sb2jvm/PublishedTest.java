package org.sb2jvm;

import static java.nio.file.StandardCopyOption.REPLACE_EXISTING;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.sb2jvm.Checks.assertMentions;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import java.util.zip.ZipFile;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

/** Applications that are built outside the checkout, from what {@code sb2jvm library} installs. */
@Tag("published")
class PublishedTest {
  private static final Path CHECKOUT = Path.of(System.getProperty("checkout"));
  private static final boolean WINDOWS = OS.WINDOWS.isCurrentOs();
  private static final String MAVEN = WINDOWS ? "mvn.cmd" : "mvn";
  private static final String PYTHON = System.getProperty("python");

  private static final String GRADLE =
      Path.of(System.getProperty("gradleHome"), "bin", WINDOWS ? "gradle.bat" : "gradle")
          .toString();
  private static final String QUICK_START =
      "-Dorg.gradle.jvmargs=-XX:+UseSerialGC -XX:TieredStopAtLevel=1";

  /** A policy with VecNormalize statistics beside it. */
  private static final Fixture FIXTURE = Fixture.RECURRENT;

  private static final Path TRAINED = CHECKOUT.resolve("tests/corpus/sb2/a2c-lnlstm-box");

  /** Statistics of the same shape, from another run. */
  private static final Path OTHER = CHECKOUT.resolve("tests/corpus/sb2/ppo2-vecnormalize-clip");

  private static final String STATISTICS = "vecnormalize.pkl";

  @TempDir Path folder;

  @BeforeAll
  static void installLibrary() throws Exception {
    Host.execute(new ProcessBuilder(PYTHON, "-m", "sb2jvm", "library", "--install"));
  }

  @Test
  void aGradleBuildExportsAgainWhenOnlyTheStatisticsChange() throws Exception {
    String output =
        buildWithBothStatistics(
            "gradle-app",
            GRADLE,
            "--no-daemon",
            QUICK_START,
            "-Ppython=" + PYTHON,
            "-Pcheckpoint=" + checkpoint(),
            "run",
            "--args=" + observation());
    assertMentions(output, "on JAVA", ":compileJava UP-TO-DATE");
  }

  @Test
  void aMavenBuildExportsAgainWhenOnlyTheStatisticsChange() throws Exception {
    String output =
        buildWithBothStatistics(
            "maven-app",
            MAVEN,
            "-q",
            "-Dpython=" + PYTHON,
            "-Dcheckpoint=" + checkpoint(),
            "compile",
            "exec:java",
            "-Dexec.args=" + observation());
    assertMentions(output, "on ONNX_RUNTIME");
  }

  @Test
  void aMinimisedAndRelocatedJarKeepsTheFastKernelsAndTheLicence() throws Exception {
    Path project = copy(Path.of(getClass().getResource("/shaded-app").toURI()), "shaded-app");
    Host.execute(new ProcessBuilder(MAVEN, "-q", "package").directory(project.toFile()));
    Path jar = project.resolve("target/shaded-app-1.jar");
    try (ZipFile shaded = new ZipFile(jar.toFile())) {
      assertTrue(shaded.stream().anyMatch(entry -> entry.getName().endsWith("LICENSE-sb2jvm")));
    }
    String unshaded =
        project.resolve("target/classes")
            + File.pathSeparator
            + System.getProperty("java.class.path");
    assertEquals(kernels(unshaded), kernels(jar.toString()));
  }

  @Test
  void shadowKeepsTheFastKernelsOfTheLibraryAndOfAGeneratedJar() throws Exception {
    Path project = copy(Path.of(getClass().getResource("/shadow-app").toURI()), "shadow-app");
    ProcessBuilder program = new ProcessBuilder().directory(project.toFile());
    String checkpoint = TRAINED.resolve("model.pkl").toString();
    Host.execute(
        program.command(
            PYTHON,
            "-m",
            "sb2jvm",
            "export",
            checkpoint,
            "--format=jar",
            "--class-name=generated.Agent",
            "--output=agent.jar"));
    Host.execute(program.command(GRADLE, "--no-daemon", QUICK_START, "shadowJar"));
    assertEquals(
        "VECTOR VECTOR", kernels(project.resolve("build/libs/shadow-app-all.jar").toString()));
  }

  private static String kernels(String classPath) throws Exception {
    String java = Path.of(System.getProperty("java.home"), "bin", "java").toString();
    String export = FIXTURE.export(Engine.JAVA).toString();
    ProcessBuilder program =
        new ProcessBuilder(
            java, "--add-modules=jdk.incubator.vector", "-cp", classPath, "app.Main", export);
    return after("kernels: ", Host.execute(program));
  }

  /** Builds with another run's statistics and then with the right ones, and returns the output. */
  private String buildWithBothStatistics(String example, String... command) throws Exception {
    Path project = copy(CHECKOUT.resolve("examples").resolve(example), example);
    ProcessBuilder build = new ProcessBuilder(command).directory(project.toFile());
    Path statistics = copy(TRAINED, "trained").resolve(STATISTICS);
    float[] expected = FIXTURE.column("action")[0];

    Files.copy(OTHER.resolve(STATISTICS), statistics, REPLACE_EXISTING);
    assertNotEquals(expected[0], action(Host.execute(build))[0], 1e-3f);

    Files.copy(TRAINED.resolve(STATISTICS), statistics, REPLACE_EXISTING);
    String output = Host.execute(build);
    assertArrayEquals(expected, action(output), 1e-5f);
    return output;
  }

  private Path checkpoint() {
    return folder.resolve("trained/model.pkl");
  }

  private static String observation() throws IOException {
    return Files.readAllLines(FIXTURE.file("obs.csv")).get(0);
  }

  private static float[] action(String output) {
    String[] numbers = after("action: ", output).replaceAll("[\\[\\]]", "").split(", ");
    float[] action = new float[numbers.length];
    for (int i = 0; i < action.length; i++) {
      action[i] = Float.parseFloat(numbers[i]);
    }
    return action;
  }

  /** Returns the rest of the line that has the label. */
  private static String after(String label, String output) {
    Matcher line = Pattern.compile(label + "(.*)").matcher(output);
    assertTrue(line.find(), output);
    return line.group(1);
  }

  private Path copy(Path source, String name) throws IOException {
    Path copy = folder.resolve(name);
    try (Stream<Path> files = Files.walk(source)) {
      for (Path file : (Iterable<Path>) files::iterator) {
        Files.copy(file, copy.resolve(source.relativize(file)));
      }
    }
    return copy;
  }
}
