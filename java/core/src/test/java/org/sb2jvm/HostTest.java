package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.sb2jvm.Checks.assertMentions;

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

/** How the library behaves as a guest in someone else's process. */
class HostTest {
  private static final Path ONNX = Fixture.CATEGORICAL.export(Engine.JAVA);
  private static final Path SAVED_MODEL = Fixture.CATEGORICAL.export(Engine.TENSORFLOW);

  /** TensorFlow's native library logs this once, whatever TF_CPP_MIN_LOG_LEVEL says. */
  private static final String TENSORFLOW_NOTICE =
      "WARNING: All log messages before absl.*\\R.*MLIR V1 optimization pass is not enabled\\R";

  @TempDir Path folder;

  /** Loads fifty policies, acts, and then checks that the process is idle and has no sockets. */
  static final class IdleAgents {
    public static void main(String[] arguments) throws Exception {
      Fixture fixture = Fixture.CATEGORICAL;
      fixture.rows();
      Set<Path> socketsOfTheJvm = sockets();
      List<PolicyRunner> runners = new ArrayList<>();
      for (int i = 0; i < 50; i++) {
        runners.add(fixture.load(Engine.valueOf(arguments[0])).newRunner());
        fixture.replay(runners.get(i), i, i + 1);
      }
      // The JIT compiler works on for a while; a spinning thread would never stop.
      int attempts = 0;
      while (cpuOverHalfASecond().toMillis() > 20) {
        assertTrue(++attempts < 20, "The process keeps using the processor");
      }
      assertEquals(socketsOfTheJvm, sockets());
      runners.forEach(runner -> runner.policy().close());
    }

    private static Duration cpuOverHalfASecond() throws InterruptedException {
      Duration before = ProcessHandle.current().info().totalCpuDuration().orElseThrow();
      Thread.sleep(500);
      return ProcessHandle.current().info().totalCpuDuration().orElseThrow().minus(before);
    }

    /** Only Linux lists them; elsewhere this is empty. */
    private static Set<Path> sockets() throws IOException {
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

  /** Prints why a policy does not load, twice, since the JVM reports a second failure otherwise. */
  static final class FailedLoad {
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
      Fixture.CATEGORICAL.replay(Fixture.CATEGORICAL.load(Engine.JAVA).newRunner());
    }
  }

  /** The least that a program can do. */
  static final class FirstAction {
    public static void main(String[] arguments) {
      try (PolicyRunner runner = PolicyRunner.load(Path.of(arguments[0]))) {
        runner.getAction(new float[runner.policy().observationSpace().size()]);
      }
    }
  }

  /** Prints the kernels that run a policy. */
  static final class WhichKernels {
    public static void main(String[] arguments) {
      System.out.println("Kernels: " + Fixture.CATEGORICAL.load(Engine.JAVA).kernels());
    }
  }

  @Test
  void aPolicyTellsWhichKernelsRun() throws Exception {
    assertMentions(new Host().run(WhichKernels.class), "Kernels: PLAIN");
    assertMentions(
        new Host("--add-modules", "jdk.incubator.vector").run(WhichKernels.class),
        "Kernels: VECTOR");
  }

  @EachEngine
  void idlePoliciesPrintNothingUseNoProcessorAndOpenNoSocket(Engine engine) throws Exception {
    String output = new Host("-XX:TieredStopAtLevel=1").run(IdleAgents.class, engine);
    assertEquals(
        "", engine == Engine.TENSORFLOW ? output.replaceFirst(TENSORFLOW_NOTICE, "") : output);
  }

  @Test
  void aMissingEngineNamesItsArtifact() throws Exception {
    Path unusual =
        new EditedExport(Fixture.CATEGORICAL, Engine.JAVA).replaceTanh("Atan").sign().write(folder);
    assertMentions(
        new Host().without(".*onnxruntime.*").run(FailedLoad.class, unusual),
        "MissingEngineException",
        "Atan",
        "add org.sb2jvm:sb2jvm-onnxruntime");
    assertMentions(
        new Host().without(".*tensorflow.*").run(FailedLoad.class, SAVED_MODEL),
        "MissingEngineException",
        "add org.sb2jvm:sb2jvm-tensorflow");
  }

  @Test
  void aMissingNativeLibraryPointsToTheJavaEngine() throws Exception {
    assertMentions(
        new Host("-Donnxruntime.native.path=" + folder)
            .run(FailedLoad.class, ONNX, Engine.ONNX_RUNTIME),
        "PolicyException",
        "native library of ONNX_RUNTIME",
        "Engine.JAVA");
    assertMentions(
        new Host().without("tensorflow-core-native-.*-.*").run(FailedLoad.class, SAVED_MODEL),
        "tensorflow-core-native",
        "Engine.JAVA");
  }

  @Test
  void aFileLargerThanTheHeapIsRefused() throws Exception {
    byte[] large = new byte[32 << 20];
    large[0] = Files.readAllBytes(ONNX)[0];
    Path file = Files.write(folder.resolve("large.onnx"), large);
    assertMentions(new Host("-Xmx24m").run(FailedLoad.class, file), "-Xmx");
  }

  /** Each of these costs a fresh JVM about as much as the whole load. */
  @Test
  void theFirstActionStartsNoSlowPartOfTheJdk() throws Exception {
    String loaded = new Host("-verbose:class").run(FirstAction.class, ONNX);
    String sinceMain = loaded.substring(loaded.indexOf(FirstAction.class.getName()));
    assertMentions(sinceMain, "org.sb2jvm.engine.Workspace");
    for (String slow :
        List.of(
            "LambdaForm", "java.util.regex", "java.util.stream", "Formatter", "ServiceLoader")) {
      assertFalse(sinceMain.contains(slow), () -> slow + " was loaded:\n" + sinceMain);
    }
  }
}
