package org.sb2jvm;

import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.function.IntConsumer;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;

/**
 * Tests that resident memory stays flat over many calls and loads. The heap is fixed and touched at
 * the start, so any growth is native memory.
 */
@Tag("soak")
@EnabledOnOs(value = OS.LINUX, disabledReason = "It reads /proc/self/status")
class SoakTest {
  /**
   * Resident memory may grow by this much. That is under 9 bytes for each call and 17 KB for each
   * load, which any leaked tensor or session exceeds.
   */
  private static final long ALLOWED_GROWTH_KB = 8 * 1024;

  private static final Fixture FIXTURE = Fixture.CATEGORICAL;

  @EachEngine
  void memoryStaysFlat(Engine engine) throws Exception {
    ChildJvm host =
        new ChildJvm(
            "-Xms256m",
            "-Xmx256m",
            "-XX:+AlwaysPreTouch",
            "-XX:+UseSerialGC",
            "-XX:TieredStopAtLevel=1",
            // JavaCPP's own memory check is turned off, because it doubles TensorFlow's time, and
            // its garbage collections could hide a leak.
            "-Dorg.bytedeco.javacpp.maxPhysicalBytes=0");
    System.out.print(host.runMainClass(SoakTest.class, engine));
  }

  public static void main(String[] arguments) throws IOException {
    Engine engine = Engine.valueOf(arguments[0]);
    try (Policy policy = FIXTURE.loadNewPolicy(engine)) {
      assertMemoryStaysFlat(engine + " calls", 1_000_000, i -> makeVariedCall(policy, i));
    }
    assertMemoryStaysFlat(
        engine + " loads",
        500,
        i -> {
          try (Policy policy = FIXTURE.loadNewPolicy(engine)) {
            makeVariedCall(policy, i);
          }
        });
  }

  /**
   * Makes one call with a fresh runner, which it then drops. Depending on {@code index}, the call
   * acts, throws, samples or runs a batch.
   */
  private static void makeVariedCall(Policy policy, int index) {
    PolicyRunner runner = policy.newRunner();
    int row = index % FIXTURE.rowCount();
    if (index % 100 == 1) {
      float[] bad = {0, 0, 0, 0, 0, Float.NaN};
      assertThrows(IllegalArgumentException.class, () -> runner.getAction(bad));
    } else if (index % 100 == 2) {
      policy.getActions(new float[row][6]);
    } else if (index % 100 == 3) {
      runner.sampleAction(FIXTURE.observation(row));
    } else {
      FIXTURE.replayAndAssertActions(runner, row, row + 1);
    }
  }

  private static void assertMemoryStaysFlat(String what, int count, IntConsumer work)
      throws IOException {
    for (int i = 0; i < count / 10; i++) {
      work.accept(i);
    }
    long before = residentKb();
    for (int i = 0; i < count; i++) {
      work.accept(i);
    }
    long growth = residentKb() - before;
    System.out.println(count + " " + what + ": resident memory grew by " + growth + " KB");
    assertTrue(growth < ALLOWED_GROWTH_KB);
  }

  private static long residentKb() throws IOException {
    String status = Files.readString(Path.of("/proc/self/status"));
    return Long.parseLong(status.replaceAll("(?s).*VmRSS:\\s*(\\d+).*", "$1"));
  }
}
