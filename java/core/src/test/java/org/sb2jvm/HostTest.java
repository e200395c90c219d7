package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.sb2jvm.MessageAssertions.assertMentions;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/**
 * Tests that the library behaves well inside an application's process: it stays quiet and idle,
 * starts fast, and explains missing dependencies.
 */
class HostTest {
  private static final Path ONNX = Fixture.CATEGORICAL.exportPath(Engine.JAVA);
  private static final Path SAVED_MODEL = Fixture.CATEGORICAL.exportPath(Engine.TENSORFLOW);

  /** TensorFlow's native library logs this message once, whatever TF_CPP_MIN_LOG_LEVEL says. */
  private static final String TENSORFLOW_NOTICE =
      "WARNING: All log messages before absl.*\\R.*MLIR V1 optimization pass is not enabled\\R";

  @TempDir Path folder;

  /** Loads fifty policies, acts, and then checks that the process is idle and has no sockets. */
  static final class IdleAgentsMain {
    public static void main(String[] arguments) throws Exception {
      Fixture fixture = Fixture.CATEGORICAL;
      fixture.rowCount();
      Set<Path> socketsOfTheJvm = openSockets();
      List<PolicyRunner> runners = new ArrayList<>();
      for (int i = 0; i < 50; i++) {
        runners.add(fixture.loadNewPolicy(Engine.valueOf(arguments[0])).newRunner());
        fixture.replayAndAssertActions(runners.get(i), i, i + 1);
      }
      // The test waits for the process to become idle: the JIT compiler uses the processor for a
      // while, but a spinning thread would never stop.
      int attempts = 0;
      while (cpuOverHalfASecond().toMillis() > 20) {
        assertTrue(++attempts < 20, "The process keeps using the processor");
      }
      assertEquals(socketsOfTheJvm, openSockets());
      runners.forEach(runner -> runner.policy().close());
    }

    private static Duration cpuOverHalfASecond() throws InterruptedException {
      Duration before = ProcessHandle.current().info().totalCpuDuration().orElseThrow();
      Thread.sleep(500);
      return ProcessHandle.current().info().totalCpuDuration().orElseThrow().minus(before);
    }

    /**
     * Returns the process's open sockets. Only Linux lists them, so the set is empty on other
     * systems.
     */
    private static Set<Path> openSockets() throws IOException {
      Set<Path> sockets = new TreeSet<>();
      File[] descriptors = new File("/proc/self/fd").listFiles();
      for (File descriptor : descriptors == null ? new File[0] : descriptors) {
        if (descriptor.exists()) {
          sockets.add(Files.readSymbolicLink(descriptor.toPath()));
        }
      }
      sockets.removeIf(target -> !target.toString().startsWith("socket:"));
      return sockets;
    }
  }

  /**
   * Prints the error from loading a policy, twice, since the JVM reports a native library's second
   * failure to load differently from its first.
   */
  static final class FailedLoadMain {
    public static void main(String[] arguments) {
      Path path = Path.of(arguments[0]);
      for (int attempt = 0; attempt < 2; attempt++) {
        PolicyException refusal =
            assertThrows(
                PolicyException.class,
                arguments.length > 1
                    ? () -> Policy.load(path, Engine.valueOf(arguments[1]))
                    : () -> Policy.load(path));
        System.out.println(refusal);
      }
      Fixture.CATEGORICAL.replayAndAssertActions(
          Fixture.CATEGORICAL.loadNewPolicy(Engine.JAVA).newRunner());
    }
  }

  /**
   * Loads a policy and computes one action, which is the least that a program can do with the
   * library.
   */
  static final class FirstActionMain {
    public static void main(String[] arguments) {
      try (PolicyRunner runner = PolicyRunner.load(Path.of(arguments[0]))) {
        runner.getAction(new float[runner.policy().observationSpace().size()]);
      }
    }
  }

  /** Prints which inner loops (plain or Vector API) run a policy in this JVM. */
  static final class PrintKernelsMain {
    public static void main(String[] arguments) {
      System.out.println("Kernels: " + Fixture.CATEGORICAL.loadNewPolicy(Engine.JAVA).kernels());
    }
  }

  @Test
  void aPolicyTellsWhichKernelsRun() throws Exception {
    assertMentions(new ChildJvm().runMainClass(PrintKernelsMain.class), "Kernels: PLAIN");
    assertMentions(
        new ChildJvm("--add-modules", "jdk.incubator.vector").runMainClass(PrintKernelsMain.class),
        "Kernels: VECTOR");
  }

  @EachEngine
  void idlePoliciesPrintNothingUseNoProcessorAndOpenNoSocket(Engine engine) throws Exception {
    String output =
        new ChildJvm("-XX:TieredStopAtLevel=1").runMainClass(IdleAgentsMain.class, engine);
    assertEquals(
        "", engine == Engine.TENSORFLOW ? output.replaceFirst(TENSORFLOW_NOTICE, "") : output);
  }

  @Test
  void aMissingEngineNamesItsArtifact() throws Exception {
    Path unusual =
        new EditedExport(Fixture.CATEGORICAL, Engine.JAVA)
            .replaceTanh("Atan")
            .withValidChecksum()
            .write(folder);
    assertMentions(
        new ChildJvm()
            .withoutJarsMatching(".*onnxruntime.*")
            .runMainClass(FailedLoadMain.class, unusual),
        "MissingEngineException",
        "Atan",
        "add org.sb2jvm:sb2jvm-onnxruntime");
    assertMentions(
        new ChildJvm()
            .withoutJarsMatching(".*tensorflow.*")
            .runMainClass(FailedLoadMain.class, SAVED_MODEL),
        "MissingEngineException",
        "add org.sb2jvm:sb2jvm-tensorflow");
  }

  @Test
  void aMissingNativeLibraryPointsToTheJavaEngine() throws Exception {
    assertMentions(
        new ChildJvm("-Donnxruntime.native.path=" + folder)
            .runMainClass(FailedLoadMain.class, ONNX, Engine.ONNX_RUNTIME),
        "PolicyException",
        "native library of ONNX_RUNTIME",
        "Engine.JAVA");
    assertMentions(
        new ChildJvm()
            .withoutJarsMatching("tensorflow-core-native-.*-.*")
            .runMainClass(FailedLoadMain.class, SAVED_MODEL),
        "tensorflow-core-native",
        "Engine.JAVA");
  }

  @Test
  void aFileLargerThanTheHeapIsRefused() throws Exception {
    byte[] large = new byte[32 << 20];
    large[0] = Files.readAllBytes(ONNX)[0];
    Path file = Files.write(folder.resolve("large.onnx"), large);
    assertMentions(new ChildJvm("-Xmx24m").runMainClass(FailedLoadMain.class, file), "-Xmx");
  }

  /**
   * Tests that the first action loads no lambdas, regular expressions, streams, formatters or
   * service loaders. Each costs a fresh JVM about as much as loading the policy.
   */
  @Test
  void theFirstActionLoadsNoSlowJdkClasses() throws Exception {
    String loaded = new ChildJvm("-verbose:class").runMainClass(FirstActionMain.class, ONNX);
    String sinceMain = loaded.substring(loaded.indexOf(FirstActionMain.class.getName()));
    assertMentions(sinceMain, "org.sb2jvm.engine.Workspace");
    for (String slow :
        List.of(
            "LambdaForm", "java.util.regex", "java.util.stream", "Formatter", "ServiceLoader")) {
      assertFalse(sinceMain.contains(slow), () -> slow + " was loaded:\n" + sinceMain);
    }
  }
}
