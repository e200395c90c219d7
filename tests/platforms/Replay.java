import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import org.sb2jvm.Engine;
import org.sb2jvm.Policy;
import org.sb2jvm.PolicyRunner;

/**
 * Replays the recorded test cases in the folders 0, 1, 2 and so on, whose count is the argument. It
 * lists no folder, since Java finds every folder empty under 32-bit qemu.
 *
 * <p>It prints the processor and the kernels, and then one line with each case's actions.
 */
public final class Replay {
  public static void main(String[] arguments) throws Exception {
    try (Policy policy = Policy.load(Path.of("0", "model.onnx"), Engine.JAVA)) {
      System.out.println(System.getProperty("os.arch") + " " + policy.kernels());
      awaitWarmUp();
    }
    for (int number = 0; number < Integer.parseInt(arguments[0]); number++) {
      Path folder = Path.of(Integer.toString(number));
      try (Policy policy = Policy.load(folder.resolve("model.onnx"), Engine.JAVA)) {
        List<String> rows = Files.readAllLines(folder.resolve("rows.txt"));
        System.out.println(Arrays.deepToString(replay(policy.newRunner(), rows)));
      }
    }
  }

  /**
   * Waits until the engine's warm-up thread has compiled the Vector API's loops. Until then, the
   * engine runs its plain loops.
   */
  private static void awaitWarmUp() throws InterruptedException {
    for (Thread thread : Thread.getAllStackTraces().keySet()) {
      if (thread.getName().equals("sb2jvm-warm-up")) {
        thread.join();
      }
    }
  }

  /**
   * Returns the runner's action for each recorded row. A row is "episode start; last reward; mask;
   * observation", and the first three parts may be empty.
   */
  private static float[][] replay(PolicyRunner runner, List<String> rows) {
    float[][] actions = new float[rows.size()][];
    for (int row = 0; row < actions.length; row++) {
      String[] parts = rows.get(row).split(";");
      if (parts[0].equals("1.0")) {
        runner.reset();
      }
      if (!parts[1].isEmpty()) {
        runner.reward(Double.parseDouble(parts[1]));
      }
      double[] observation = numbers(parts[3]);
      if (parts[2].isEmpty()) {
        actions[row] = runner.getAction(observation);
      } else {
        actions[row] = runner.getAction(observation, mask(numbers(parts[2])));
      }
    }
    return actions;
  }

  private static double[] numbers(String text) {
    return Arrays.stream(text.split(",")).mapToDouble(Double::parseDouble).toArray();
  }

  private static boolean[] mask(double[] numbers) {
    boolean[] allowed = new boolean[numbers.length];
    for (int i = 0; i < allowed.length; i++) {
      allowed[i] = numbers[i] != 0;
    }
    return allowed;
  }
}
