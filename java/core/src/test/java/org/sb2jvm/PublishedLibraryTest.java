package org.sb2jvm;

import static java.nio.file.StandardCopyOption.REPLACE_EXISTING;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.sb2jvm.MessageAssertions.assertMentions;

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

/**
 * Tests applications that are built outside the checkout, against the library that {@code sb2jvm
 * library} installs.
 */
@Tag("published")
class PublishedLibraryTest {
  private static final Path CHECKOUT = Path.of(System.getProperty("checkout"));
  private static final boolean WINDOWS = OS.WINDOWS.isCurrentOs();
  private static final String MAVEN = WINDOWS ? "mvn.cmd" : "mvn";
  private static final String PYTHON = System.getProperty("python");

  private static final String GRADLE =
      Path.of(System.getProperty("gradleHome"), "bin", WINDOWS ? "gradle.bat" : "gradle")
          .toString();
  private static final String QUICK_START =
      "-Dorg.gradle.jvmargs=-XX:+UseSerialGC -XX:TieredStopAtLevel=1";

  /** This test policy has a file of VecNormalize statistics beside its checkpoint. */
  private static final Fixture FIXTURE = Fixture.RECURRENT;

  private static final Path TRAINED = CHECKOUT.resolve("tests/corpus/sb2/a2c-lnlstm-box");

  /** This folder holds VecNormalize statistics of the same shape, from another training run. */
  private static final Path OTHER = CHECKOUT.resolve("tests/corpus/sb2/ppo2-vecnormalize-clip");

  private static final String STATISTICS = "vecnormalize.pkl";

  @TempDir Path folder;

  @BeforeAll
  static void installLibrary() throws Exception {
    ChildJvm.runProcess(new ProcessBuilder(PYTHON, "-m", "sb2jvm", "library", "--install"));
  }

  @Test
  void aGradleBuildExportsAgainWhenOnlyTheStatisticsChange() throws Exception {
    String output =
        buildWithWrongThenRightStatistics(
            "gradle-app",
            GRADLE,
            "--no-daemon",
            QUICK_START,
            "-Ppython=" + PYTHON,
            "-Pcheckpoint=" + checkpointPath(),
            "run",
            "--args=" + firstObservationLine());
    assertMentions(output, "on JAVA", ":compileJava UP-TO-DATE");
  }

  @Test
  void aMavenBuildExportsAgainWhenOnlyTheStatisticsChange() throws Exception {
    String output =
        buildWithWrongThenRightStatistics(
            "maven-app",
            MAVEN,
            "-q",
            "-Dpython=" + PYTHON,
            "-Dcheckpoint=" + checkpointPath(),
            "compile",
            "exec:java",
            "-Dexec.args=" + firstObservationLine());
    assertMentions(output, "on ONNX_RUNTIME");
  }

  @Test
  void aMinimisedAndRelocatedJarKeepsTheFastKernelsAndTheLicence() throws Exception {
    Path project = copyFolder(Path.of(getClass().getResource("/shaded-app").toURI()), "shaded-app");
    ChildJvm.runProcess(new ProcessBuilder(MAVEN, "-q", "package").directory(project.toFile()));
    Path jar = project.resolve("target/shaded-app-1.jar");
    try (ZipFile shaded = new ZipFile(jar.toFile())) {
      assertTrue(shaded.stream().anyMatch(entry -> entry.getName().endsWith("LICENSE-sb2jvm")));
    }
    String unshaded =
        project.resolve("target/classes")
            + File.pathSeparator
            + System.getProperty("java.class.path");
    assertEquals(kernelsReportedWith(unshaded), kernelsReportedWith(jar.toString()));
  }

  @Test
  void gradleShadowKeepsTheFastKernelsOfLibraryAndGeneratedJar() throws Exception {
    Path project = copyFolder(Path.of(getClass().getResource("/shadow-app").toURI()), "shadow-app");
    ProcessBuilder program = new ProcessBuilder().directory(project.toFile());
    String checkpoint = TRAINED.resolve("model.pkl").toString();
    ChildJvm.runProcess(
        program.command(
            PYTHON,
            "-m",
            "sb2jvm",
            "export",
            checkpoint,
            "--format=jar",
            "--class-name=generated.Agent",
            "--output=agent.jar"));
    ChildJvm.runProcess(program.command(GRADLE, "--no-daemon", QUICK_START, "shadowJar"));
    assertEquals(
        "VECTOR VECTOR",
        kernelsReportedWith(project.resolve("build/libs/shadow-app-all.jar").toString()));
  }

  private static String kernelsReportedWith(String classPath) throws Exception {
    String java = Path.of(System.getProperty("java.home"), "bin", "java").toString();
    String export = FIXTURE.exportPath(Engine.JAVA).toString();
    ProcessBuilder program =
        new ProcessBuilder(
            java, "--add-modules=jdk.incubator.vector", "-cp", classPath, "app.Main", export);
    return textAfterLabel("kernels: ", ChildJvm.runProcess(program));
  }

  /**
   * Builds an example with another run's VecNormalize statistics and then with the right ones,
   * checks the action each time, and returns the second build's output.
   */
  private String buildWithWrongThenRightStatistics(String example, String... command)
      throws Exception {
    Path project = copyFolder(CHECKOUT.resolve("examples").resolve(example), example);
    ProcessBuilder build = new ProcessBuilder(command).directory(project.toFile());
    Path statistics = copyFolder(TRAINED, "trained").resolve(STATISTICS);
    float[] expected = FIXTURE.recordedArray("action")[0];

    Files.copy(OTHER.resolve(STATISTICS), statistics, REPLACE_EXISTING);
    assertNotEquals(expected[0], parsePrintedAction(ChildJvm.runProcess(build))[0], 1e-3f);

    Files.copy(TRAINED.resolve(STATISTICS), statistics, REPLACE_EXISTING);
    String output = ChildJvm.runProcess(build);
    assertArrayEquals(expected, parsePrintedAction(output), 1e-5f);
    return output;
  }

  private Path checkpointPath() {
    return folder.resolve("trained/model.pkl");
  }

  private static String firstObservationLine() throws IOException {
    return Files.readAllLines(FIXTURE.filePath("obs.csv")).get(0);
  }

  private static float[] parsePrintedAction(String output) {
    String[] numbers = textAfterLabel("action: ", output).replaceAll("[\\[\\]]", "").split(", ");
    float[] action = new float[numbers.length];
    for (int i = 0; i < action.length; i++) {
      action[i] = Float.parseFloat(numbers[i]);
    }
    return action;
  }

  /** Returns the text that follows the label on its line of a program's output. */
  private static String textAfterLabel(String label, String output) {
    Matcher line = Pattern.compile(label + "(.*)").matcher(output);
    assertTrue(line.find(), output);
    return line.group(1);
  }

  private Path copyFolder(Path source, String name) throws IOException {
    Path copy = folder.resolve(name);
    try (Stream<Path> files = Files.walk(source)) {
      for (Path file : (Iterable<Path>) files::iterator) {
        Files.copy(file, copy.resolve(source.relativize(file)));
      }
    }
    return copy;
  }
}
