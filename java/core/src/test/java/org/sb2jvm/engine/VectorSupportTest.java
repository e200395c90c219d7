package org.sb2jvm.engine;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.IOException;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Which kernels a JVM gets, and that they are right at the vector widths of other CPUs. */
class VectorSupportTest {
  @Test
  void theOtherTestsCoverTheVectorKernels() {
    assertEquals("VectorKernels", Kernels.BEST.getClass().getSimpleName());
  }

  @ParameterizedTest
  @CsvSource({
    "-XX:TieredStopAtLevel=1, PlainKernels",
    "-XX:-UseFMA, PlainKernels",
    "-XX:MaxVectorSize=8, PlainKernels",
    "-XX:MaxVectorSize=16, VectorKernels",
    "-XX:MaxVectorSize=32, VectorKernels"
  })
  void choosesKernelsThatWork(String flag, String kernels) throws IOException {
    Process jvm =
        new ProcessBuilder(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "--add-modules=jdk.incubator.vector",
                "-XX:-PrintWarnings",
                flag,
                "-cp",
                System.getProperty("java.class.path"),
                VectorSupportTest.class.getName())
            .redirectError(ProcessBuilder.Redirect.INHERIT)
            .start();
    assertEquals(kernels, new String(jvm.getInputStream().readAllBytes(), UTF_8));
  }

  /** Prints the name of this JVM's kernels, if they pass. */
  public static void main(String[] args) {
    KernelsTest test = new KernelsTest(Kernels.BEST);
    test.multipliesOneRow();
    test.multipliesBatches();
    test.computesElementwiseFunctions();
    System.out.print(Kernels.BEST.getClass().getSimpleName());
  }
}
